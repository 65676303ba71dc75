-- Record whether a process holds nothing but one suspect, for recover.lua to read if it dies.
-- Arguments: identity, 1 if it does
-- Result: 1
--@include allow_oom

local mark, KEEP_FOR = key.alone .. ARGV[1], 30 * 86400 -- an older Robin that recovers the process leaves the mark
if ARGV[2] == '1' then redis.call('SET', mark, 1, 'EX', KEEP_FOR) else redis.call('DEL', mark) end
return 1
