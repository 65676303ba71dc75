-- Unique and debounced jobs. A job's `unique_key` is a digest of its name and arguments or, if it is encrypted, one
-- for each key, so that processes on both sides of a rotation agree.
-- A lock holds '<deadline> <jid> <bid, if any>'. A debounce mark holds the job that waits in the schedule or the retry set.
--@include time

local function digests_of(fields)
  return string.gmatch(type(fields.unique_key) == 'string' and fields.unique_key or '', '%x+')
end

local function read_lock(digest)
  return string.match(redis.call('GET', key.unique .. digest) or '', '^(%S+) (.*) (%x*)$')
end

-- The jid of the job that has this one's lock. A cancelled job will never run, so it keeps no other out.
local function lock_holder(fields)
  for digest in digests_of(fields) do
    local deadline, jid, bid = read_lock(digest)
    local marks = deadline and tonumber(deadline) > now() and redis.call('ZMSCORE', key.cancelled, jid, bid)
    if marks and not (marks[1] or marks[2]) then return jid end
  end
end

local function take_lock(fields, deadline)
  local lock = as_seconds(deadline) .. ' ' .. fields.jid .. ' ' .. (type(fields.bid) == 'string' and fields.bid or '')
  for digest in digests_of(fields) do redis.call('SET', key.unique .. digest, lock, 'PX', as_ttl(deadline - now())) end
end

-- A job that expires where it waits must not keep out the one that would do its work. So its lock ends with its expiry,
-- other than while it runs.
local function renew_lock(fields, running)
  local expiry, lasts, within = tonumber(fields.expires_at), tonumber(fields.unique_for), tonumber(fields.expires_in)
  if not (expiry and lasts and within) or lock_holder(fields) ~= fields.jid then return end
  take_lock(fields, expiry / 1000 + (running and lasts - within or math.min(0, lasts - within)))
end

-- Only the job that holds a lock can release it.
local function release_lock(fields)
  for digest in digests_of(fields) do
    if select(2, read_lock(digest)) == fields.jid then redis.call('DEL', key.unique .. digest) end
  end
end

-- Make `job` the one that waits, and return those that it replaces. The TTL is for a job that another program removes.
local function mark_debounced(job, fields, due)
  local earlier = {}
  for digest in digests_of(fields) do
    earlier[#earlier + 1] = redis.call('GET', key.debounce .. digest) or nil
    redis.call('SET', key.debounce .. digest, job, 'PX', as_ttl(due - now() + 30 * 86400))
  end
  return earlier
end

-- Whether a later push of the same job is waiting.
local function is_superseded(fields)
  for digest in digests_of(fields) do
    local waiting = redis.call('GET', key.debounce .. digest)
    local waits = waiting and (redis.call('ZSCORE', key.schedule, waiting) or redis.call('ZSCORE', key.retry, waiting))
    local other = waits and decode(waiting)
    if other and (tonumber(other.created_at) or 0) >= (tonumber(fields.created_at) or 0) then return true end
  end
end

local function unmark_debounced(job, fields)
  for digest in digests_of(fields) do
    if redis.call('GET', key.debounce .. digest) == job then redis.call('DEL', key.debounce .. digest) end
  end
end
