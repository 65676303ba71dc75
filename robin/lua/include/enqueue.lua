--@include lanes
--@include register_lane
--@include slices

-- Add jobs to the back of a lane.
local function enqueue(lane, jobs)
  register_lane(lane)
  call_in_slices('LPUSH', lane_key(lane), jobs)
end
