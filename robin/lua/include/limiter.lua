-- One limiter, whose id, '<kind>:<period>:<name>', and limit are a script's first two arguments. Its hash holds its
-- counts, and a leaky or points limiter's `level` and its time, `at`, which is its last reservation's or later.
-- Times are microseconds, which a double holds exactly.
--@include time
local id, limit = ARGV[1], tonumber(ARGV[2])
local kind, period = string.match(id, '^(%a+):(%d+):')
local state, uses, line = key.limiter .. id, key.limiter_uses .. id, key.limiter_line .. id
local moment = clock()[1] * 1e6 + clock()[2]
period = tonumber(period)

local function whole(number)
  return string.format('%.0f', number)
end

-- Leaky and points: what is in the bucket, and when: now, or as the last waiter begins.
local function level()
  local was, at = unpack(redis.call('HMGET', state, 'level', 'at'))
  at = tonumber(at) or 0
  return math.max(0, (tonumber(was) or 0) - math.max(0, moment - at) * limit / period), math.max(moment, at)
end

local function set_level(to, at)
  redis.call('HSET', state, 'level', string.format('%.17g', math.max(0, to)), 'at', whole(at))
end

-- Points: a refund can lower the level only by the least that it has been since that use. The rest had refilled anyway,
-- and would be spent twice. So `lows` has {a use's number, the level just before it}, for each that no later one is below.
local function read_lows()
  local lows = {}
  for number, level in string.gmatch(redis.call('HGET', state, 'lows') or '', '(%S+) (%S+)') do
    lows[#lows + 1] = {tonumber(number), tonumber(level)}
  end
  return lows
end

local function write_lows(lows)
  local rising = {}
  for _, low in ipairs(lows) do
    while #rising > 0 and rising[#rising][2] >= low[2] do table.remove(rising) end
    rising[#rising + 1] = low
  end
  -- Merging the two oldest keeps it short, and can only make a refund smaller.
  if #rising > 32 then rising[1][1] = table.remove(rising, 2)[1] end
  for i, low in ipairs(rising) do rising[i] = string.format('%.0f %.17g', low[1], low[2]) end
  redis.call('HSET', state, 'lows', table.concat(rising, ' '))
end

-- Window: `uses` is a log, scored by time, of '<running total after it> <running total before it>'.
local function logged(rank)
  local member, time = unpack(redis.call('ZRANGE', uses, rank, rank, 'WITHSCORES'))
  local after, before = string.match(member or '', '^(%d+) (%d+)$')
  return tonumber(after), tonumber(before), tonumber(time or '')
end

-- Have the limiter's keys outlast `till`, and then its time to live.
local function keep(till, ttl)
  local milliseconds = math.max(math.ceil((till - moment) / 1000 + ttl * 1000), redis.call('PTTL', state))
  for _, name in ipairs({state, uses, line}) do redis.call('PEXPIRE', name, whole(milliseconds)) end
  if redis.call('ZADD', key.limiters, as_seconds(now() + milliseconds / 1000), id) == 1 then
    redis.call('ZREMRANGEBYSCORE', key.limiters, '-inf', as_seconds(now()))
  end
  if redis.call('PTTL', key.limiters) < milliseconds then redis.call('PEXPIRE', key.limiters, whole(milliseconds)) end
end

local function tally(field, amount)
  return redis.call('HINCRBY', state, field, whole(amount))
end
