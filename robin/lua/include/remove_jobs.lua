--@include hooks
--@include recoveries

-- Take a job out of the schedule, the retry set or a dead set. Returns whether it was there.
local function remove_from_set(set, job)
  if redis.call('ZREM', set, job) == 0 then return false end
  run_hooks('left_schedule', job)
  return true
end

-- Clean up after a job that has been removed and will not run. `how` is 'deleted' or 'replaced'.
local function finish_removed(job, how)
  clear_recoveries(job)
  run_hooks('job_finished', job, nil, how)
end
