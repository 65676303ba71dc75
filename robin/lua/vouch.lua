-- Extend a heartbeat on its process's behalf, unless its jobs have been recovered. It may have expired in an outage.
-- Arguments: identity, milliseconds to live
-- Result: 1 if it was extended
local identity, ttl = ARGV[1], ARGV[2]
--@include server
local process = key.process .. identity

if redis.call('HEXISTS', key.holders, identity) == 0 then return 0 end
redis.call('HSETNX', process, 'vouched', 1)
redis.call('PEXPIRE', process .. ':work', ttl)
return redis.call('PEXPIRE', process, ttl)
