-- Extend a heartbeat on its process's behalf. One that has expired stays gone, since its jobs may be recovered.
-- Arguments: identity, milliseconds to live
-- Result: 1 if it was extended
local process, ttl = key.process .. ARGV[1], ARGV[2]
--@include server

redis.call('PEXPIRE', process .. ':work', ttl)
return redis.call('PEXPIRE', process, ttl)
