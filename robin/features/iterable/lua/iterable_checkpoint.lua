-- Replace a running job's in-flight bytes with ones that hold its cursor, so that it resumes there if it is recovered.
-- Arguments: identity, in-flight id, the new bytes, 1 if it has finished an item in this run
-- Result: 1, or 0 if the job is no longer in flight here
--@include allow_oom
--@include recoveries

local inflight, inflight_id, job, advanced = key.inflight .. ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
if redis.call('HEXISTS', inflight, inflight_id) == 0 then return 0 end
if advanced then clear_recoveries(job) end -- a job that makes progress between crashes is not a poison job
redis.call('HSET', inflight, inflight_id, job)
return 1
