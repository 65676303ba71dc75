-- Take the leader's lease if it is free, or renew it if this process holds it.
-- Arguments: identity, seconds to hold it
-- Result: {1 if this process holds it, the term (which rises with each new leader), seconds left}
--@include allow_oom
--@include time

local identity, ttl = ARGV[1], tonumber(ARGV[2])
local holder, term, deadline = unpack(redis.call('HMGET', key.leader, 'holder', 'term', 'deadline'))
term, deadline = tonumber(term) or 0, tonumber(deadline) or 0
if holder ~= identity and deadline > now() then return {0, term, as_seconds(deadline - now())} end
if holder ~= identity then term = term + 1 end
redis.call('HSET', key.leader, 'holder', identity, 'term', term, 'deadline', as_seconds(now() + ttl))
redis.call('EXPIRE', key.leader, math.ceil(ttl) + 86400)
return {1, term, as_seconds(ttl)}
