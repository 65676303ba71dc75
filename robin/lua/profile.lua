-- Keep a profile, and drop those that are too old or too many.
-- Arguments: jid, its description as JSON, its data
-- Result: 1
--@include time
local MOST, SECONDS = 100, 7 * 86400

redis.call('HSET', key.profile .. ARGV[1], 'at', as_seconds(now()), 'about', ARGV[2], 'data', ARGV[3])
redis.call('ZADD', key.profiles, as_seconds(now()), ARGV[1])
for _, jid in ipairs(redis.call('ZRANGE', key.profiles, 0, -MOST - 1)) do
  redis.call('DEL', key.profile .. jid)
  redis.call('ZREM', key.profiles, jid)
end
redis.call('EXPIRE', key.profile .. ARGV[1], SECONDS)
redis.call('EXPIRE', key.profiles, SECONDS)
return 1
