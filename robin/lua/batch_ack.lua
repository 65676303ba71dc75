-- Acknowledge members of batches that have succeeded, and that leave nothing else to tidy.
-- Arguments: identity, then for each batch its bid, a count, that many in-flight fields, and their jobs' jids
-- Result: 1
local inflight = key.inflight .. ARGV[1]
--@include server
--@include count
--@include on_enter

expect_places()
local at, processed = 2, 0
while at < #ARGV do
  local bid, size, jids, done = ARGV[at], tonumber(ARGV[at + 1]), {}, 0
  local held = on_leave.flight_each(inflight, ARGV, at + 2, at + 1 + size)
  for i = 1, size do
    if held[i] then
      done = done + 1
      jids[done] = ARGV[at + 1 + size + i]
    end
  end
  if done > 0 then members_ended(bid, jids, 'done') end
  at, processed = at + 2 + 2 * size, processed + done
end
count(key.processed, processed)
return 1
