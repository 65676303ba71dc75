-- Put one new job on its queue. This is the most common push, and takes half as long in Redis as push.lua would.
-- Arguments: lane, the job's JSON without its closing brace
-- Result: 1
--@include enqueue
--@include now_ms

local ms = now_ms()
enqueue(ARGV[1], {ARGV[2] .. ',"created_at":' .. ms .. ',"enqueued_at":' .. ms .. '}'})
return 1
