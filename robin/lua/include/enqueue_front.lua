--@include push_front
--@include register_lane

-- Add jobs to the front of a lane, so that jobs[1] is the next to be fetched.
local function enqueue_front(lane, jobs)
  register_lane(lane)
  push_front(lane, jobs)
end
