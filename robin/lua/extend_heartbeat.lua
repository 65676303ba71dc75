-- Extend the heartbeat of a process that can't send its own, unless its jobs have been recovered already.
-- Arguments: identity, milliseconds to live
-- Result: 1 if it was extended
--@include allow_oom
--@include continuity

local identity, ttl = ARGV[1], ARGV[2]
local process = key.process .. identity

if redis.call('HEXISTS', key.registrations, identity) == 0 then return 0 end
remember_any_break()
redis.call('HSETNX', process, 'vouched', 1) -- creates the key again, if it expired during an outage
redis.call('PEXPIRE', process .. ':work', ttl)
return redis.call('PEXPIRE', process, ttl)
