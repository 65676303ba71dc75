-- Every move that puts jobs somewhere goes through here.
--@include batches
--@include dead
--@include endings
--@include lanes
--@include moves
--@include on_leave
--@include sifting
--@include slices
--@include time

local function index_lane(lane)
  local tag, queue = parse_lane(lane)
  redis.call('SADD', key.queues, queue)
  if tag ~= '0' then redis.call('ZADD', key.lanes, 0, queue .. ' ' .. tag) end
end

-- A queue, by a push or at someone's wish. Its name says where a search for the job should begin.
function on_enter.index(fields)
  local seconds = tonumber(fields.indexed)
  if seconds and seconds < 2 ^ 32 and type(fields.jid) == 'string' and type(fields.queue) == 'string' then
    redis.call('SET', key.jid .. fields.jid, fields.queue, 'PX', as_ttl(seconds))
  end
end

-- The part of a list that has been sifted.
function on_enter.sifted(list, jobs)
  sliced('LPUSH', key.sifted .. list, jobs)
end

-- The back of a lane.
function on_enter.back(lane, jobs)
  index_lane(lane)
  sliced('LPUSH', list_of(lane), jobs)
end

-- The front of a lane, with jobs[1] to be taken first.
function on_enter.front(lane, jobs)
  local reversed = {}
  for i = 1, #jobs do reversed[i] = jobs[#jobs + 1 - i] end
  index_lane(lane)
  sliced('RPUSH', first_part(list_of(lane)), reversed)
end

-- The schedule or the retry set.
function on_enter.later(set, due, jobs)
  local score, scored = as_seconds(due), {}
  for i = 1, #jobs do scored[2 * i - 1], scored[2 * i] = score, jobs[i] end
  sliced('ZADD', set, scored)
end

-- The place of the debounced job that waits, which it replaces.
function on_enter.debounce(job, fields, due)
  for _, earlier in ipairs(mark_debounced(job, fields, due)) do
    if on_leave.place(key.schedule, false, earlier) or on_leave.place(key.retry, false, earlier) then
      on_leave.deleted(earlier, 'replaced')
    end
  end
end

-- The schedule or the retry set, after a run. Old arguments must not outlast those of a later debounced push.
-- A retry that touches nothing else is added to `retries`, for one call of on_enter.retries.
function on_enter.again(set, due, job, retries)
  local unique, member = decode_with(job, 'unique_key'), set == key.retry and member_of_batch(job)
  if set == key.retry and not (unique or member) then
    local count = #retries
    retries[count + 1], retries[count + 2] = as_seconds(due), job
    return
  end
  if unique and unique.debounce and is_superseded(unique) then return on_leave.deleted(job, 'replaced') end
  on_enter.later(set, due, {job})
  if unique and unique.debounce then on_enter.debounce(job, unique, due) end
  if unique then renew_lock(unique, false) end
  if member then member_failed(member, member, due) end
end

function on_enter.retries(scored)
  sliced('ZADD', key.retry, scored)
end

-- A process's in-flight hash. entries[1..last] are field, job, field, job...
function on_enter.flight(inflight, entries, last)
  sliced('HSET', inflight, entries, 1, last)
end

-- Each job's dead set, which then drops what is beyond its limits. `cause` is as `ended` takes it.
function on_enter.dead(jobs, cause)
  local by_set = {}
  for _, job in ipairs(jobs) do
    local name = dead_set_for(job)
    by_set[name] = by_set[name] or {}
    table.insert(by_set[name], job)
    on_leave.life(job, 'dead', cause)
    ended(job, 'dead', cause)
  end
  for name, dead in pairs(by_set) do
    redis.call('HSETNX', key.dead_sets, name, '')
    on_enter.later(dead_key(name), now(), dead)
    trim_dead(name)
  end
end
