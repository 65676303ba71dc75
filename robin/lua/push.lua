-- Store new jobs, on their queues or in the schedule, and run the operations that go with them.
-- Arguments: the parts of the push, as push_parts.lua describes them
-- Result: what was rejected, as `store_parts` returns it
--@include push_parts

local parts = read_parts(1)
check_parts(parts)
return store_parts(parts)
