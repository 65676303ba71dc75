--@include front_list
--@include lanes
--@include slices

-- Add jobs to the front of a lane that workers already know of, so that jobs[1] is the next to be fetched.
-- This uses no other key, so a damaged one can't stop a fetch from returning jobs that it has just popped.
local function push_front(lane, jobs)
  local reversed = {}
  for i = 1, #jobs do reversed[i] = jobs[#jobs + 1 - i] end
  call_in_slices('RPUSH', front_list(lane_key(lane)), reversed)
end
