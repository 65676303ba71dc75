--@include slices
--@include time

-- Add jobs to the schedule, the retry set or a dead set. `time` is when they are due, or when they died.
local function add_to_set(set, time, jobs)
  local score, scored = as_seconds(time), {}
  for i = 1, #jobs do scored[2 * i - 1], scored[2 * i] = score, jobs[i] end
  call_in_slices('ZADD', set, scored)
end
