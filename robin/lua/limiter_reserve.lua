-- Reserve uses of a rate limiter at the first moment that its rule allows, if that is soon enough. A waiter then only
-- sleeps: it needs no second round trip, and none can take its turn.
-- Arguments: id, limit, seconds to live, uses wanted, microseconds to wait at most
-- Result: {the use's number, or 0 if it is over the limit, microseconds until that moment}
local ttl, wanted, patience = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
--@include server
--@include limiter

-- Each returns the moment, and a function that reserves it and returns when its uses no longer count.
local rules = {}

-- `uses` has the count for each interval, under its start.
rules.bucket = function()
  local start = moment - moment % period
  while (tonumber(redis.call('HGET', uses, whole(start))) or 0) + wanted > limit do start = start + period end
  return math.max(start, moment), function()
    if redis.call('HINCRBY', uses, whole(start), whole(wanted)) == wanted then
      for _, other in ipairs(redis.call('HKEYS', uses)) do
        if other + period <= moment then redis.call('HDEL', uses, other) end
      end
    end
    return start + period
  end
end

rules.window = function()
  redis.call('ZREMRANGEBYSCORE', uses, '-inf', whole(moment - period))
  local total, _, last = logged(-1)
  local due, first = math.max(moment, last or 0), select(2, logged(0)) or 0
  total = total or 0
  -- The use with this running total has to have left the window.
  local leaving = total + wanted - limit
  if leaving > first then
    local low, high = 0, math.min(leaving - first, redis.call('ZCARD', uses)) - 1
    while low < high do
      local middle = math.floor((low + high) / 2)
      if logged(middle) >= leaving then high = middle else low = middle + 1 end
    end
    due = math.max(due, select(3, logged(low)) + period)
  end
  return due, function()
    redis.call('ZADD', uses, whole(due), string.format('%016.0f %.0f', total + wanted, total))
    return due + period
  end
end

rules.leaky = function()
  local before, at = level()
  -- The thousandth of a microsecond keeps a rounding error from refusing what fits exactly.
  local wait = math.max(0, math.ceil((before + wanted - limit) * period / limit - 0.001))
  return at + wait, function(number)
    before = math.max(0, before - wait * limit / period)
    set_level(before + wanted, at + wait)
    if kind == 'points' then
      local lows = read_lows()
      lows[#lows + 1] = {number, before}
      write_lows(lows)
    end
    return at + wait + (before + wanted) * period / limit
  end
end

local due, reserve = rules[kind == 'points' and 'leaky' or kind]()
local granted = due - moment <= patience
local number = tally(granted and 'granted' or 'over_limit', 1)
local till = granted and reserve(number) or moment
if granted and due > moment then
  tally('waited', 1)
  tally('wait_us', due - moment)
end
redis.call('HSET', state, 'limit', ARGV[2])
keep(till, ttl)
return {granted and number or 0, whole(due - moment)}
