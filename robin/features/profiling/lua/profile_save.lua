-- Save a profile for a week, and delete the oldest if there are too many.
-- Arguments: jid, its description as JSON, its data
-- Result: 1
--@include time

local MAX_PROFILES, KEEP_FOR = 100, 7 * 86400

redis.call('HSET', key.profile .. ARGV[1], 'at', as_seconds(now()), 'about', ARGV[2], 'data', ARGV[3])
redis.call('ZADD', key.profiles, as_seconds(now()), ARGV[1])
for _, jid in ipairs(redis.call('ZRANGE', key.profiles, 0, -MAX_PROFILES - 1)) do
  redis.call('DEL', key.profile .. jid)
  redis.call('ZREM', key.profiles, jid)
end
redis.call('EXPIRE', key.profile .. ARGV[1], KEEP_FOR)
redis.call('EXPIRE', key.profiles, KEEP_FOR)
return 1
