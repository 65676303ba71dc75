-- A *lane* is one of a queue's Redis lists. Its name is '<tag>:<queue>'. The tag is a priority, as in '5:mail', or 's'
-- and a priority for a list of *suspects*: jobs that may have crashed a process (see suspect_lanes.lua).

-- Returns the lane's tag and queue.
local function parse_lane(lane)
  return string.match(lane, '^([^:]*):(.*)$')
end

-- The key of the lane's list. Priority 0 uses the key that Sidekiq gives a queue.
local function lane_key(lane)
  return string.sub(lane, 1, 2) == '0:' and key.queue .. string.sub(lane, 3) or key.lane .. lane
end
