-- Claim the next sweep if it is due, and drop the dead jobs that have been kept for long enough.
-- Arguments: seconds between sweeps
-- Result: the seconds until it is due, or '' if it is claimed
local interval = tonumber(ARGV[1])
--@include server
--@include dead

local left = (tonumber(redis.call('HGET', key.leader, 'swept')) or 0) + interval - now()
if left > 0 then return as_seconds(left) end
if redis.call('EXISTS', key.leader) == 1 then redis.call('HSET', key.leader, 'swept', as_seconds(now())) end
for _, name in ipairs(redis.call('HKEYS', key.dead_sets)) do trim_dead(name) end
return ''
