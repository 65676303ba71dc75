--@include lanes

-- Make a lane and its queue known to workers. The lane index has '<queue> <tag>' for each lane but priority 0's.
local function register_lane(lane)
  local tag, queue = parse_lane(lane)
  redis.call('SADD', key.queues, queue)
  if tag ~= '0' then redis.call('ZADD', key.lanes, 0, queue .. ' ' .. tag) end
end
