-- Leave a command for a process.
-- Arguments: identity, command
-- Result: 1, or 0 if the process has no heartbeat
local process, command = key.process .. ARGV[1], ARGV[2]
--@include server

if redis.call('EXISTS', process) == 0 then return 0 end
redis.call('LPUSH', process .. '-signals', command)
redis.call('EXPIRE', process .. '-signals', 600)
return 1
