-- Every move that takes jobs from somewhere goes through here.
--@include batches
--@include endings
--@include jobs
--@include lanes
--@include moves
--@include sifting
--@include slices
--@include unique

-- The front of a lane.
function on_leave.lane(list, count)
  return redis.call('RPOP', list, count)
end

-- The earliest jobs of the schedule or the retry set.
function on_leave.later(set, count)
  redis.call('ZREMRANGEBYRANK', set, 0, count - 1)
end

-- The schedule or the retry set, for each job that was debounced.
function on_leave.debounce(job, fields)
  unmark_debounced(job, fields)
end

-- Anywhere in a list or a sorted set. Returns whether the job was there.
function on_leave.place(name, is_list, job)
  if is_list then
    local found = redis.call('LREM', key.sifted .. name, -1, job) == 1 or redis.call('LREM', name, -1, job) == 1
    rejoin(name)
    return found
  end
  if redis.call('ZREM', name, job) == 0 then return false end
  local debounced = decode_with(job, 'debounce')
  if debounced then on_leave.debounce(job, debounced) end
  return true
end

-- The places from which a job would run. It is 'done', 'skipped', 'replaced' by a debounced push, or 'dead', which
-- is any failure for good: for `cause`, as `ended` takes it.
function on_leave.life(job, how, cause)
  local unique, member = decode_with(job, 'unique_key'), member_of_batch(job)
  if unique then release_lock(unique) end
  if member and how == 'dead' then
    member_failed(member, cause or member)
  elseif member then
    members_ended(member.bid, {member.jid}, how)
  end
end

-- Redis, by someone's wish and without running.
function on_leave.deleted(job, how)
  on_leave.run(job)
  on_leave.life(job, how)
  ended(job, 'discarded', {})
end

-- A process, for a job that was cancelled as it ran, and would now run again. Returns whether it was one.
function on_leave.cancelled(job)
  for jid in string.gmatch(job, '"jid":"([^"]*)"') do
    local fields = redis.call('ZSCORE', key.cancelled, jid) and decode(job)
    if fields and fields.jid == jid then
      on_leave.run(job)
      on_leave.life(job, 'skipped')
      redis.call('ZREM', key.cancelled, jid)
      keep_ending(jid, 86400, '{"status":"cancelled"}')
      return true
    end
  end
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

-- A process's in-flight hash. Returns whether each of fields[first..last] was still there.
function on_leave.flight_each(inflight, fields, first, last)
  local held = {}
  for at = first, last do held[at - first + 1] = redis.call('HDEL', inflight, fields[at]) == 1 end
  return held
end

-- A process's in-flight hash. Returns the jobs that were still there, by field.
function on_leave.flight_with_jobs(inflight, fields)
  local held = {}
  for from = 1, #fields, 1000 do
    local jobs = redis.call('HMGET', inflight, unpack(fields, from, math.min(from + 999, #fields)))
    for i = 1, #jobs do held[fields[from + i - 1]] = jobs[i] end
  end
  on_leave.flight(inflight, fields)
  return held
end
