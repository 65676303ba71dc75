-- Acknowledge members of one batch that have succeeded, and that leave nothing else to tidy.
-- Arguments: identity, bid, then each job's in-flight field and jid
-- Result: 1
local inflight, bid = key.inflight .. ARGV[1], ARGV[2]
--@include server
--@include count
--@include on_enter

expect_places()
local fields, jids = {}, {}
for at = 3, #ARGV, 2 do fields[(at - 1) / 2] = ARGV[at] end
for i, held in ipairs(on_leave.flight_each(inflight, fields)) do
  if held then jids[#jids + 1] = ARGV[2 * i + 2] end
end
if #jids > 0 then members_ended(bid, jids, 'done') end
count(key.processed, #jids)
return 1
