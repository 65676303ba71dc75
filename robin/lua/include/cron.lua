-- The hash `cron` has each version of each entry that servers have announced. A field is its name, expression and time
-- zone, a line each. A value is '<when it was first announced> <1 if the last sweep found no server with it> <JSON>'.
-- The hash `cron_ticks` has each name's last claimed tick, which its versions share, so that in a deploy that changes
-- an expression, a tick of both fires once.
--@include time

local function read_version(version)
  return string.match(redis.call('HGET', key.cron, version) or '', '^(%S+) (%d) (.*)$')
end

local function name_of(version)
  return string.match(version, '^[^\n]*')
end

local function last_tick(name)
  return tonumber(redis.call('HGET', key.cron_ticks, name)) or 0
end
