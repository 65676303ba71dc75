-- Charge a points limiter more than was reserved, or less.
-- Arguments: id, limit, seconds to live, the difference
-- Result: 1
--@include server
--@include limiter

local full = math.max(0, level() + ARGV[4])
set_level(full)
redis.call('HSET', state, 'limit', ARGV[2])
keep(moment + full * period / limit, tonumber(ARGV[3]))
return 1
