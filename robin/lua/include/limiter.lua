-- One limiter, whose id, '<kind>:<period>:<name>', and limit are a script's first two arguments. Its hash holds its
-- counts, and a leaky or points limiter's `level` and its time, `at`.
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

-- Leaky and points: what is in the bucket now. It is above the limit by what has been promised to waiters.
local function level()
  local was, at = unpack(redis.call('HMGET', state, 'level', 'at'))
  return math.max(0, (tonumber(was) or 0) - math.max(0, moment - (tonumber(at) or 0)) * limit / period)
end

local function set_level(to)
  redis.call('HSET', state, 'level', string.format('%.17g', math.max(0, to)), 'at', whole(moment))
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
  redis.call('HINCRBY', state, field, whole(amount))
end
