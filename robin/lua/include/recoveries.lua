-- The hash `recoveries` counts, for each job, how many processes have died while they held it.
--@include decode

-- The job's field in that hash.
local function recovery_id(fields)
  return type(fields.jid) == 'string' and fields.jid or cjson.encode({fields.class, fields.args})
end

-- Reset the job's count, as when a run has reached an outcome. Only a job with `recovered_at` has a count.
local function clear_recoveries(job)
  local fields = string.find(job, 'recovered_at":', 1, true) and decode(job)
  if fields and fields.recovered_at ~= nil then redis.call('HDEL', key.recoveries, recovery_id(fields)) end
end
