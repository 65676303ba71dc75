-- Choose the one process that stops taking jobs, so that it can run a lane's next suspect alone.
-- Arguments: identity, the lane, milliseconds for which the claim stands
-- Result: 0 if the lane is empty, 1 if another process has the claim, 2 if this one has
--@include allow_oom
--@include key_types
--@include lanes
--@include split_lanes

local identity, lane, ttl = ARGV[1], ARGV[2], ARGV[3]
local claim = key.waiter .. lane

if not has_type(lane_key(lane), 'list') or lane_length(lane_key(lane)) == 0 then return 0 end
if (redis.call('GET', claim) or identity) ~= identity then return 1 end
redis.call('SET', claim, identity, 'PX', ttl)
return 2
