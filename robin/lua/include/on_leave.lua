-- Every move that takes jobs from somewhere goes through here.
--@include endings
--@include jobs
--@include lanes
--@include slices
--@include unique
local on_leave = {}

-- The front of a lane.
function on_leave.lane(list, count)
  return redis.call('RPOP', list, count)
end

-- The earliest jobs of the schedule or the retry set.
function on_leave.later(set, count)
  redis.call('ZREMRANGEBYRANK', set, 0, count - 1)
end

-- The schedule, for each job that was debounced.
function on_leave.debounce(job, fields)
  unmark_debounced(job, fields)
end

-- Anywhere in a list or a sorted set. Returns whether the job was there.
function on_leave.place(name, is_list, job)
  if (is_list and redis.call('LREM', name, -1, job) or redis.call('ZREM', name, job)) == 0 then return false end
  local debounced = name == key.schedule and decode_with(job, 'debounce')
  if debounced then on_leave.debounce(job, debounced) end
  return true
end

-- The places from which a job would run: it is done, dropped or dead.
function on_leave.life(job)
  local unique = decode_with(job, 'unique_key')
  if unique then release_lock(unique) end
end

-- Redis, by someone's wish and without running.
function on_leave.deleted(job)
  on_leave.run(job)
  on_leave.life(job)
  ended(job, 'discarded', {})
end

-- Death. The job is to run again, so neither its ending nor a cancellation holds any longer.
function on_leave.death(fields)
  if type(fields.jid) ~= 'string' then return end
  redis.call('DEL', key.ending .. fields.jid)
  redis.call('ZREM', key.cancelled, fields.jid)
end

-- A process's in-flight hash. Returns how many of fields[first..] were still there.
function on_leave.flight(inflight, fields, first)
  return sliced('HDEL', inflight, fields, first)
end

-- The job's run has an outcome, so the deaths of its earlier processes no longer count against it.
function on_leave.run(job)
  local fields = decode_with(job, 'recovered_at')
  if fields then redis.call('HDEL', key.recoveries, recovery_id(fields)) end
end
