-- Every move that puts jobs somewhere goes through here.
--@include lanes
--@include slices
--@include time
local on_enter = {}

-- The back of a queue.
function on_enter.queue(name, jobs)
  redis.call('SADD', key.queues, name)
  sliced('LPUSH', key.queue .. name, jobs)
end

-- The front of a lane, with jobs[1] to be taken first.
function on_enter.front(lane, jobs)
  local reversed = {}
  for i = 1, #jobs do reversed[i] = jobs[#jobs + 1 - i] end
  redis.call('SADD', key.queues, queue_of(lane))
  sliced('RPUSH', list_of(lane), reversed)
end

-- The schedule or the retry set.
function on_enter.later(set, due, jobs)
  local score, scored = as_seconds(due), {}
  for i = 1, #jobs do scored[2 * i - 1], scored[2 * i] = score, jobs[i] end
  sliced('ZADD', set, scored)
end

-- A process's in-flight hash. entries[1..last] are field, job, field, job...
function on_enter.flight(inflight, entries, last)
  sliced('HSET', inflight, entries, 1, last)
end

-- The dead set, which then drops what is beyond its limits. A `most` of 0 is no limit.
function on_enter.dead(jobs, most, keep_for)
  if #jobs == 0 then return end
  on_enter.later(key.dead, now(), jobs)
  redis.call('ZREMRANGEBYSCORE', key.dead, '-inf', '(' .. as_seconds(now() - keep_for))
  if most > 0 then redis.call('ZREMRANGEBYRANK', key.dead, 0, -most - 1) end
end
