-- Claim the next sweep (the leader's periodic cleanup) if it is due, and if so trim the dead sets.
-- The claim is short. Unless finish_sweep.lua follows, as when the leader exits part-way, the sweep is soon due again.
-- Arguments: seconds between sweeps
-- Result: '' if it was claimed, and otherwise the seconds until it is due
--@include allow_oom
--@include dead_sets
--@include time

local interval = tonumber(ARGV[1])
local claim_seconds = math.min(interval / 10, 60)
local seconds_left = (tonumber(redis.call('HGET', key.leader, 'swept')) or 0) + interval - now()
if seconds_left > 0 then return as_seconds(seconds_left) end
if redis.call('EXISTS', key.leader) == 1 then
  redis.call('HSET', key.leader, 'swept', as_seconds(now() - interval + claim_seconds))
end
for _, name in ipairs(redis.call('HKEYS', key.dead_sets)) do trim_dead_set(name) end
return ''
