-- Correct the cost of a use of a points limiter: charge more than was reserved, or refund some.
-- Arguments: id, limit, seconds to live, the use's number, the difference
-- Result: 1
--@include allow_oom
--@include limiter_state

local ttl, number, difference = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

local lows = read_lows()
for _, low in ipairs(lows) do
  if difference < 0 and low[1] > number then
    difference = math.max(difference, -low[2])
    low[2] = low[2] + difference
  end
end
write_lows(lows)
local before, at = level()
set_level(before + difference, at)
redis.call('HSET', state, 'limit', ARGV[2])
keep_keys(at + math.max(0, before + difference) * period / limit, ttl)
return 1
