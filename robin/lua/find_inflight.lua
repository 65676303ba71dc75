-- Search the in-flight jobs of every process.
-- Arguments: text that the job must contain
-- Result: {identity, in-flight id, job} for each match
local found = {}
for _, identity in ipairs(redis.call('HKEYS', key.registrations)) do
  local entries = redis.call('HGETALL', key.inflight .. identity)
  for at = 1, #entries, 2 do
    local inflight_id, job = entries[at], entries[at + 1]
    if string.find(job, ARGV[1], 1, true) then found[#found + 1] = {identity, inflight_id, job} end
  end
end
return found
