-- Find the registered processes that have no heartbeat, and remove the next notices of recovered jobs.
-- Arguments: none
-- Result: {identities, notices}, where a notice is '<1 for a poison job, else 0> <identity> <job>'
--@include allow_oom

local expired = {}
for _, identity in ipairs(redis.call('HKEYS', key.registrations)) do
  if redis.call('EXISTS', key.process .. identity) == 0 then expired[#expired + 1] = identity end
end
return {expired, redis.call('RPOP', key.recovered, 50) or {}}
