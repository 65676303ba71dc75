--@include front_list
--@include lanes
--@include register_lane
--@include slices

-- Add jobs to the front of a lane, so that jobs[1] is the next to be fetched.
local function enqueue_front(lane, jobs)
  local reversed = {}
  for i = 1, #jobs do reversed[i] = jobs[#jobs + 1 - i] end
  register_lane(lane)
  call_in_slices('RPUSH', front_list(lane_key(lane)), reversed)
end
