-- Find a job that is in flight.
-- Arguments: text that the job holds
-- Result: {identity, field, job} for each match
local found = {}
for _, identity in ipairs(redis.call('HKEYS', key.holders)) do
  local held = redis.call('HGETALL', key.inflight .. identity)
  for at = 1, #held, 2 do
    if string.find(held[at + 1], ARGV[1], 1, true) then found[#found + 1] = {identity, held[at], held[at + 1]} end
  end
end
return found
