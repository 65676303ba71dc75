-- Mark a job or a batch as cancelled. Each mark's score is its own microsecond, so that a server can ask for those
-- after the last that it has.
--@include time

local function mark_cancelled(id)
  local last = tonumber(redis.call('GET', key.cancelled_at)) or 0
  local stamp = string.format('%.0f', math.max(math.floor(now() * 1e6), last) + 1)
  redis.call('ZADD', key.cancelled, stamp, id)
  redis.call('SET', key.cancelled_at, stamp)
end
