-- Pause or resume a queue. As a script, this also works on a full Redis.
-- Arguments: its name, 1 to pause or 0 to resume
-- Result: 1 if that changed anything
--@include server

return redis.call(ARGV[2] == '1' and 'SADD' or 'SREM', key.paused, ARGV[1])
