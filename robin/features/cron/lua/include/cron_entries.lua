-- A *version* of a cron entry is its name, expression and time zone, each on a line. A *tick* is a time when it is due.
-- The hash `cron` has each version that servers have announced. Its values are
-- '<when it was first announced> <1 if the last sweep found no server with it> <JSON>'.
-- The hash `cron_ticks` has the last claimed tick for each name. Versions share it, so that during a deploy that
-- changes an expression, a tick that both versions have fires once.

-- Returns the three parts of the version's value, or nil.
local function read_version(version)
  return string.match(redis.call('HGET', key.cron, version) or '', '^(%S+) (%d) (.*)$')
end

local function name_of(version)
  return string.match(version, '^[^\n]*')
end

local function last_tick(name)
  return tonumber(redis.call('HGET', key.cron_ticks, name)) or 0
end
