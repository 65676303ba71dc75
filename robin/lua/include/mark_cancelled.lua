--@include time

-- Add an id to the cancelled ones: a jid, or a feature's id for a group of jobs. Each gets a score of its own, later
-- than all before it (the time in microseconds), so that a server can ask for those after the last that it has seen.
local function mark_cancelled(id)
  local last = tonumber(redis.call('GET', key.cancelled_at)) or 0
  local stamp = string.format('%.0f', math.max(math.floor(now() * 1e6), last) + 1)
  redis.call('ZADD', key.cancelled_jids, stamp, id)
  redis.call('SET', key.cancelled_at, stamp)
end
