-- Replace a running job's bytes with ones that say how far it has come, so that any later move carries that.
-- Arguments: identity, in-flight field, the new bytes, 1 if it has finished an item in this run
-- Result: 1, or 0 if the job is no longer in flight here
local inflight, field, job, advanced = key.inflight .. ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
--@include server
--@include on_enter

if redis.call('HEXISTS', inflight, field) == 0 then return 0 end
if advanced then on_leave.run(job) end -- a job that gets further each time is no poison
on_enter.flight(inflight, {field, job}, 2)
return 1
