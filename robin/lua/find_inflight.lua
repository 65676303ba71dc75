-- Search some in-flight jobs. It stops after a few megabytes, so that large jobs don't block Redis for long.
-- Arguments: text that the job must contain, then for each job its process's identity and its in-flight id
-- Result: {how many were searched, {identity, in-flight id, job} for each match}
local found, searched, bytes_left = {}, 0, 4 * 2 ^ 20
for at = 2, #ARGV, 2 do
  local identity, inflight_id = ARGV[at], ARGV[at + 1]
  local job = redis.call('HGET', key.inflight .. identity, inflight_id)
  if job and string.find(job, ARGV[1], 1, true) then found[#found + 1] = {identity, inflight_id, job} end
  searched, bytes_left = searched + 1, bytes_left - #(job or '')
  if bytes_left <= 0 then break end
end
return {searched, found}
