-- Whether an expiry proves that a process is dead. It does not just after a *break*: a time in which no process could
-- renew anything, because Redis was unreachable or its clock stepped. Live processes then need a while to renew what
-- they hold.
--
-- This is kept in Redis, so it does not matter how long any one process has lived. The hash `continuity` has:
--   since       when the present unbroken series of heartbeats, of any processes, began
--   trusted_at  when every live process has had time to renew, after that
--   last_at     when the last heartbeat came
--   last_by     which process sent it
--   due_at      when the series counts as broken, if no other heartbeat has come
--@include time

local function has_lapsed(identity)
  return redis.call('EXISTS', key.process .. identity) == 0 and redis.call('HEXISTS', key.registrations, identity) == 1
end

-- Returns the present series, or nil if there has been a break since the last heartbeat.
local function unbroken_series()
  local since, trusted_at, last_at, last_by, due_at =
    unpack(redis.call('HMGET', key.continuity, 'since', 'trusted_at', 'last_at', 'last_by', 'due_at'))
  -- If even the newest heartbeat has expired, then all of them have.
  if not since or now() < tonumber(last_at) or now() > tonumber(due_at) or has_lapsed(last_by) then return nil end
  return {since = tonumber(since), trusted_at = tonumber(trusted_at), due_at = tonumber(due_at)}
end

local function can_trust_expiries()
  local series = unbroken_series()
  return series ~= nil and now() >= series.trusted_at
end

-- Call this before renewing or unregistering a process, which may remove the only sign of a break.
local function remember_any_break()
  if not unbroken_series() then redis.call('DEL', key.continuity) end
end

-- Add a heartbeat to the series, or begin a new one. Call this before the heartbeat is stored.
local function continue_series(identity, interval, ttl)
  local time_to_renew = math.max(3 * interval, 1.5)
  local longest_gap = math.max(1.5 * interval, math.min(time_to_renew, ttl / 2))
  local series = unbroken_series() or {since = now(), trusted_at = 0, due_at = 0}
  redis.call(
    'HSET', key.continuity, 'since', as_seconds(series.since), 'last_at', as_seconds(now()), 'last_by', identity,
    'trusted_at', as_seconds(math.max(series.trusted_at, series.since + time_to_renew)),
    'due_at', as_seconds(math.max(series.due_at, now() + longest_gap))
  )
  redis.call('EXPIRE', key.continuity, math.ceil(longest_gap) + 86400)
end
