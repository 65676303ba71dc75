-- Add a remote command to the list that a process reads its commands from.
-- Arguments: identity, command
-- Result: 1, or 0 if the process has no heartbeat
--@include allow_oom

local process, command = key.process .. ARGV[1], ARGV[2]
if redis.call('EXISTS', process) == 0 then return 0 end
redis.call('LPUSH', process .. '-signals', command)
redis.call('EXPIRE', process .. '-signals', 600)
return 1
