-- What becomes of a batch as its members end. A set says who is a member, so a job that ends twice counts once.
--@include arrivals
--@include batch_state
--@include jobs
--@include lanes
--@include slices
--@include types

local function member_of_batch(job)
  local fields = decode_with(job, 'bid')
  return fields and type(fields.bid) == 'string' and type(fields.jid) == 'string' and fields or nil
end

-- A batch expires only while it is at rest. The index of expiries tells the leader what to take out of the listings.
local function expire_batch(bid, seconds)
  for _, name in ipairs({batch_keys(bid)}) do redis.call('PEXPIRE', name, as_ttl(seconds)) end
  redis.call('ZADD', key.batch_expiries, as_seconds(now() + seconds), bid .. redis.call('HGET', key.batch .. bid, 'tags'))
end

local function revive_batch(bid)
  if redis.call('PERSIST', key.batch .. bid) == 0 then return end
  for _, name in ipairs({batch_keys(bid)}) do redis.call('PERSIST', name) end
  redis.call('ZREM', key.batch_expiries, bid .. redis.call('HGET', key.batch .. bid, 'tags'))
end

-- Add a child or its callback to a batch. Returns whether that batch could take it.
local function adopt(bid, member)
  if not (bid and is_live(bid)) then return false end
  revive_batch(bid)
  redis.call('SADD', key.batch_others .. bid, member)
  return true
end

-- Enqueue the callbacks whose event has happened. Each is '<event> <lane> <when> <job>', and is deleted as it goes.
-- They join the parent, which so waits for whatever they start.
local function call_back(bid)
  local state = key.batch .. bid
  local count, parent, complete, success, death =
    unpack(redis.call('HMGET', state, 'callbacks', 'parent', 'completed_at', 'succeeded_at', 'died_at'))
  local happened = {complete = complete, success = success, death = death}
  for n = 1, tonumber(count) or 0 do
    local event, lane, when, body = string.match(redis.call('HGET', state, 'on ' .. n) or '', '^(%a+) (%S+) (%S*) (.*)$')
    if happened[event or ''] then
      redis.call('HDEL', state, 'on ' .. n)
      -- With a lane that is not a list, the schedule takes it, and the leader then reports it.
      local fields, due = decode(body .. '}'), due_time(when) or (not fits(list_of(lane), 'list') and now())
      if adopt(parent, fields.jid) then body = body .. ',"bid":"' .. parent .. '"' end
      body = body .. ',"callback":"' .. event .. '","batch_status":' .. describe_batch(bid)
      place(lane, due, {body .. closing(due, expiry_of(fields, due))})
    end
  end
end

-- Returns whether it is a member. The batch is kept until after `retry_at`, if that is given.
local function record_failure(bid, member, details, retry_at)
  local state, jobs, others, failures = batch_keys(bid)
  if redis.call('SISMEMBER', jobs, member) + redis.call('SISMEMBER', others, member) == 0 then return false end
  revive_batch(bid)
  redis.call('HSET', failures, member, cjson.encode(details))
  if retry_at and retry_at > (tonumber(redis.call('HGET', state, 'retry_at')) or 0) then
    redis.call('HSET', state, 'retry_at', as_seconds(retry_at))
  end
  return true
end

-- Returns how many were its own jobs, and how many were members at all.
local function remove_members(bid, members)
  local _, jobs, others, failures = batch_keys(bid)
  local own = sliced('SREM', jobs, members)
  local all = own < #members and own + sliced('SREM', others, members) or own
  if redis.call('EXISTS', failures) == 1 then sliced('HDEL', failures, members) end
  return own, all
end

-- If nobody is adding to the batch and every member has run, it is complete, and its parent may be too.
local function review_batch(bid)
  while bid and is_live(bid) do
    local state, jobs, others, failures = batch_keys(bid)
    local holds, parent, cancelled, abandoned, by_member, keep_for, keep_failed_for = unpack(redis.call(
      'HMGET', state, 'holds', 'parent', 'cancelled_at', 'abandoned_at', 'by_member', 'keep_for', 'keep_failed_for'))
    local left = redis.call('SCARD', jobs) + redis.call('SCARD', others)
    if holds ~= '0' or left > redis.call('HLEN', failures) then return end
    local succeeded = left == 0 and not cancelled and not abandoned
    befall(bid, 'completed_at', 'complete')
    if succeeded then befall(bid, 'succeeded_at', 'success') end
    call_back(bid)
    local retry_at = math.max(now(), tonumber(redis.call('HGET', state, 'retry_at')) or 0)
    expire_batch(bid, left == 0 and tonumber(keep_for) or retry_at - now() + keep_failed_for)
    -- A job that abandons a child is retried and makes another, or dies, or says that it has done neither.
    if parent and (succeeded or (abandoned and by_member and not cancelled)) then
      remove_members(parent, {bid})
    elseif parent then
      local why = cancelled and 'was cancelled' or abandoned and 'was abandoned by its creator' or 'has failures'
      record_failure(parent, bid, {batch = true, error_message = 'This child batch ' .. why .. '.'}, retry_at)
    end
    bid = parent
  end
end

local function members_ended(bid, jids, how)
  local own, all = remove_members(bid, jids)
  if own > 0 and how ~= 'done' then
    redis.call('HINCRBY', key.batch .. bid, how == 'replaced' and 'total' or 'skipped', how == 'replaced' and -own or own)
  end
  if all > 0 then review_batch(bid) end
end

-- `fields` is the decoded job, and `cause` has its error's class and message. With no `retry_at`, it is dead.
local function member_failed(fields, cause, retry_at)
  local for_good = not retry_at
  local details = {name = fields.class, dead = for_good}
  for _, name in ipairs({'error_class', 'error_message'}) do
    details[name] = type(cause[name]) == 'string' and string.sub(cause[name], 1, 1000) or nil
  end
  if not record_failure(fields.bid, fields.jid, details, retry_at) then return end
  local bid = for_good and fields.bid
  while bid and is_live(bid) and befall(bid, 'died_at', 'death') do
    call_back(bid)
    bid = redis.call('HGET', key.batch .. bid, 'parent')
  end
  review_batch(fields.bid)
end

local function join_batch(bid, jids, first, last)
  if not is_live(bid) then return end
  revive_batch(bid)
  redis.call('HINCRBY', key.batch .. bid, 'total', sliced('SADD', key.batch_jobs .. bid, jids, first, last))
end

-- End a hold, '<bid> <token>', which keeps a batch from completing while someone adds to it. Returns whether it held.
local function release_hold(hold, abandoned)
  if redis.call('ZREM', key.batch_holds, hold) == 0 then return false end
  local bid = string.match(hold, '^%S+')
  if not is_live(bid) then return false end
  redis.call('HINCRBY', key.batch .. bid, 'holds', -1)
  if abandoned then redis.call('HSETNX', key.batch .. bid, 'abandoned_at', as_seconds(now())) end
  review_batch(bid)
  return true
end
