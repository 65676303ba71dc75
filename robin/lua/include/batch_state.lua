-- A batch's keys. Its hash has its counts, the time of each thing that has happened to it, and its callbacks.
-- Its *members* are its jobs that have not ended well, in one set, and in another its children that have not, with
-- their callbacks. Those that have failed are also in its hash of failures.
--@include time

local function batch_keys(bid)
  return key.batch .. bid, key.batch_jobs .. bid, key.batch_others .. bid, key.batch_failures .. bid,
    key.batch_children .. bid
end

-- Whether it exists, and can still change.
local function is_live(bid)
  local created, succeeded = unpack(redis.call('HMGET', key.batch .. bid, 'created_at', 'succeeded_at'))
  return created and not succeeded
end

-- For StatsD, if a server has asked: '<event> <the batch's age><its tags, each after a line break>'.
local function announce_batch(bid, event)
  if redis.call('EXISTS', key.batch_news_wanted) == 0 then return end
  local created, tags = unpack(redis.call('HMGET', key.batch .. bid, 'created_at', 'tags'))
  redis.call('LPUSH', key.batch_news, event .. ' ' .. as_seconds(now() - created) .. tags)
  redis.call('LTRIM', key.batch_news, 0, 99999)
  redis.call('EXPIRE', key.batch_news, 86400)
end

-- Note that something has happened to it, for the first time. Returns whether it was.
local function befall(bid, field, event)
  if redis.call('HSETNX', key.batch .. bid, field, as_seconds(now())) == 0 then return false end
  announce_batch(bid, event)
  return true
end

-- Its status as a JSON object, or false if it is gone.
local function describe_batch(bid)
  local state, jobs, _, failures, children = batch_keys(bid)
  local names = {
    'created_at', 'description', 'tags', 'parent', 'total', 'skipped',
    'completed_at', 'succeeded_at', 'died_at', 'cancelled_at', 'abandoned_at',
  }
  local values = redis.call('HMGET', state, unpack(names))
  if not values[1] then return false end
  local status = {bid = bid}
  status.pending, status.failures = redis.call('SCARD', jobs), redis.call('HLEN', failures)
  status.children = redis.call('ZCARD', children)
  for i, name in ipairs(names) do status[name] = values[i] or nil end
  return cjson.encode(status)
end
