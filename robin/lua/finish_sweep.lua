-- Record that a sweep (the leader's periodic cleanup) has reached its end.
-- Arguments: none
-- Result: 1
--@include allow_oom
--@include time

if redis.call('EXISTS', key.leader) == 1 then redis.call('HSET', key.leader, 'swept', as_seconds(now())) end
return 1
