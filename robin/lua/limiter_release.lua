-- Give back a concurrent limiter's slots, or a place in its line. Repeating this is harmless.
-- Arguments: id, limit, seconds to live, number of slots, token, place in line, 1 if it had been granted them
-- Result: 1 if it had been granted them, and had held them for longer than its lock_timeout
local ttl, count, token, place, granted = tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5], ARGV[6], ARGV[7] == '1'
--@include server
--@include slots

local overran = granted and (tonumber(redis.call('ZSCORE', uses, token .. '.1')) or 0) <= moment
for n = 1, count do redis.call('ZREM', uses, token .. '.' .. n) end
redis.call('LREM', line, 1, place)
serve_line()
tally('overruns', overran and 1 or 0)
redis.call('HSET', state, 'limit', ARGV[2])
keep(moment + SET_ASIDE_FOR, ttl)
return overran and 1 or 0
