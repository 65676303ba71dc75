-- The state of one limiter. A script's first two arguments are its id, '<kind>:<period>:<name>', and its limit.
-- Its hash holds its counts. A leaky or points limiter's also holds `level`, which is how full its bucket is at the
-- time `at`. That time is never before its last reservation. Times are in microseconds, which a double holds exactly.
--@include clock
--@include time

local id, limit = ARGV[1], tonumber(ARGV[2])
local kind, period = string.match(id, '^(%a+):(%d+):')
local state, uses, waiters = key.limiter .. id, key.limiter_uses .. id, key.limiter_waiters .. id
local now_us = clock()[1] * 1e6 + clock()[2]
period = tonumber(period)

local function as_integer(number)
  return string.format('%.0f', number)
end

-- For leaky and points limiters. Returns the bucket's level and the time of that level: now, or the time of the last
-- reservation if that is in the future.
local function level()
  local was, at = unpack(redis.call('HMGET', state, 'level', 'at'))
  at = tonumber(at) or 0
  return math.max(0, (tonumber(was) or 0) - math.max(0, now_us - at) * limit / period), math.max(now_us, at)
end

local function set_level(to, at)
  redis.call('HSET', state, 'level', string.format('%.17g', math.max(0, to)), 'at', as_integer(at))
end

-- For points limiters. A refund may not exceed the lowest level since the use that it refunds: any points beyond that
-- have drained from the bucket already, and would be given back twice. To know that level, `lows` lists
-- {a use's number, the level just before it}, for each use after which the level has never been as low.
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
  -- Merging the two oldest keeps the list short, and can only make a refund smaller.
  if #rising > 32 then rising[1][1] = table.remove(rising, 2)[1] end
  for i, low in ipairs(rising) do rising[i] = string.format('%.0f %.17g', low[1], low[2]) end
  redis.call('HSET', state, 'lows', table.concat(rising, ' '))
end

-- For window limiters. `uses` is a log, scored by time, of '<running total after a use> <total before it>'.
-- Returns those two totals and the time, for the use at that rank.
local function read_log(rank)
  local member, time = unpack(redis.call('ZRANGE', uses, rank, rank, 'WITHSCORES'))
  local after, before = string.match(member or '', '^(%d+) (%d+)$')
  return tonumber(after), tonumber(before), tonumber(time or '')
end

-- Keep the limiter's keys until `ttl` seconds after `needed_until`, and list it in the index of limiters.
local function keep_keys(needed_until, ttl)
  local milliseconds = math.max(math.ceil((needed_until - now_us) / 1000 + ttl * 1000), redis.call('PTTL', state))
  for _, name in ipairs({state, uses, waiters}) do redis.call('PEXPIRE', name, as_integer(milliseconds)) end
  if redis.call('ZADD', key.limiters, as_seconds(now() + milliseconds / 1000), id) == 1 then
    redis.call('ZREMRANGEBYSCORE', key.limiters, '-inf', as_seconds(now()))
  end
  if redis.call('PTTL', key.limiters) < milliseconds then
    redis.call('PEXPIRE', key.limiters, as_integer(milliseconds))
  end
end

local function add_to_count(field, amount)
  return redis.call('HINCRBY', state, field, as_integer(amount))
end
