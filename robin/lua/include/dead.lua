-- The dead sets. The usual one is named ''. The hash `dead_sets` holds each one's '<most jobs> <seconds>', as the
-- servers' heartbeats give them, or '' for a set that has the usual one's limits.
--@include jobs
--@include types

local function dead_key(name)
  return name == '' and key.dead or key.named_dead .. name
end

local function dead_set_for(job)
  local fields = string.find(job, '"dead":%s*"') and decode(job)
  local name = fields and fields.dead
  return type(name) == 'string' and fits(dead_key(name), 'zset') and name or ''
end

-- A `most` of 0 is no limit.
local function trim_dead(name)
  local own, usual = unpack(redis.call('HMGET', key.dead_sets, name, ''))
  local most, seconds = string.match(own ~= '' and own or usual or '', '^(%d+) (.+)$')
  if not most then return end
  redis.call('ZREMRANGEBYSCORE', dead_key(name), '-inf', '(' .. as_seconds(now() - seconds))
  if most ~= '0' then redis.call('ZREMRANGEBYRANK', dead_key(name), 0, string.format('%.0f', -most - 1)) end
end
