-- Put one new job on its queue. This is the commonest push, and takes half as long in Redis as it would in `push`.
-- Arguments: lane, the job without its closing brace
-- Result: 1
--@include on_enter

local ms = now_ms()
on_enter.back(ARGV[1], {ARGV[2] .. ',"created_at":' .. ms .. ',"enqueued_at":' .. ms .. '}'})
return 1
