--@include decode
--@include hooks
--@include recoveries

-- Clean up after a cancelled job that has left the in-flight hash. `fields` is nil if Lua can't decode it.
local function finish_cancelled(job, fields)
  if not fields then return end
  local by_jid = type(fields.jid) == 'string' and redis.call('ZREM', key.cancelled_jids, fields.jid) == 1
  run_hooks('job_finished', job, fields, 'cancelled')
  run_hooks('job_cancelled', job, fields, by_jid)
end

-- For a job that is about to be put back to run again: if its jid was cancelled while it was in flight, finish it
-- instead, and return true.
local function finish_if_cancelled(job)
  for jid in string.gmatch(job, '"jid":"([^"]*)"') do -- its arguments may hold other jids
    local fields = redis.call('ZSCORE', key.cancelled_jids, jid) and decode(job)
    if fields and fields.jid == jid then
      clear_recoveries(job)
      finish_cancelled(job, fields)
      return true
    end
  end
  return false
end
