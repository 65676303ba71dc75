-- Pause or resume a queue. This one command is a script so that it also works when Redis is full.
-- Arguments: the queue's name, 1 to pause or 0 to resume
-- Result: 1 if that changed anything
--@include allow_oom

return redis.call(ARGV[2] == '1' and 'SADD' or 'SREM', key.paused, ARGV[1])
