-- Record a deploy, unless one with the same label was recorded in the last hour.
-- Arguments: label, seconds to keep deploys
-- Result: 1 if it was recorded
--@include time

local label, seconds = ARGV[1], tonumber(ARGV[2])
local MAX_DEPLOYS = 10000

for _, marker in ipairs(redis.call('ZRANGEBYSCORE', key.deploys, as_seconds(now() - 3600), '+inf')) do
  if string.match(marker, '^%S+ (.*)$') == label then return 0 end
end
redis.call('ZADD', key.deploys, as_seconds(now()), as_seconds(now()) .. ' ' .. label)
redis.call('ZREMRANGEBYSCORE', key.deploys, '-inf', as_seconds(now() - seconds))
redis.call('ZREMRANGEBYRANK', key.deploys, 0, -MAX_DEPLOYS - 1)
redis.call('PEXPIRE', key.deploys, as_ttl(seconds))
return 1
