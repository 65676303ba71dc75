-- Read batches.
-- Arguments: their bids
-- Result: each one's status as JSON, or nil if it is gone
--@include batch_state

local statuses = {}
for at, bid in ipairs(ARGV) do statuses[at] = describe_batch(bid) end
return statuses
