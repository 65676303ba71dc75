-- Extend holds on batches. One that has been ended stays so.
-- Arguments: seconds, then the holds
-- Result: 1
--@include server
--@include time

for at = 2, #ARGV do redis.call('ZADD', key.batch_holds, 'XX', as_seconds(now() + ARGV[1]), ARGV[at]) end
return 1
