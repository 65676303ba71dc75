-- The default dead set is named ''. The hash `dead_sets` has each set's limits as '<max jobs> <seconds to keep them>',
-- which heartbeats write. A set whose value is '' has the default set's limits.
--@include time

local function dead_set_key(name)
  return name == '' and key.dead or key.named_dead .. name
end

-- Remove the jobs that are too old, and the oldest of those that are too many. A maximum of 0 means no limit.
local function trim_dead_set(name)
  local own, default = unpack(redis.call('HMGET', key.dead_sets, name, ''))
  local max_jobs, seconds = string.match(own ~= '' and own or default or '', '^(%d+) (.+)$')
  if not max_jobs then return end
  redis.call('ZREMRANGEBYSCORE', dead_set_key(name), '-inf', '(' .. as_seconds(now() - seconds))
  if max_jobs ~= '0' then redis.call('ZREMRANGEBYRANK', dead_set_key(name), 0, string.format('%.0f', -max_jobs - 1)) end
end
