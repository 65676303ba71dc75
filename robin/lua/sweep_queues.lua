-- Remove empty lanes from the lane index, and empty queues from the set of queues. A push adds them again.
-- Arguments: for each queue, its name, and 1 if it must stay in the set even when it is empty
-- Result: 1
--@include allow_oom
--@include lanes
--@include queue_lanes

for at = 1, #ARGV, 2 do
  local name, stays = ARGV[at], ARGV[at + 1] == '1'
  for _, lane in ipairs(lanes_of_queue(name)) do
    if redis.call('EXISTS', lane_key(lane)) == 1 then
      stays = true
    else
      redis.call('ZREM', key.lanes, name .. ' ' .. parse_lane(lane))
    end
  end
  if not stays then redis.call('SREM', key.queues, name) end
end
return 1
