-- Move due jobs from the schedule and the retry set to the back of their queues.
-- Arguments: the dead set's most jobs and seconds
-- Result: {how many had no usable queue and died, seconds until the next is due ('' if there is none)}
local dead_most, dead_keep_for = tonumber(ARGV[1]), tonumber(ARGV[2])
--@include server
--@include on_enter
--@include on_leave
--@include types
local MOST_JOBS, MOST_BYTES = 2000, 4 * 2 ^ 20 -- from each set, so that Redis is held for a few milliseconds

for _, set in ipairs({key.retry, key.schedule, key.dead}) do expect(set, 'zset') end
expect(key.queues, 'set')

local until_now, ms = as_seconds(now()), now_ms()
local queues, by_queue, dead, next_due = {}, {}, {}, nil

local function route(job)
  local fields = decode(job)
  local queue = fields and (fields.queue or 'default')
  if type(queue) ~= 'string' then return table.insert(dead, job) end
  local jobs = by_queue[queue]
  if not jobs then
    jobs = fits(key.queue .. queue, 'list') and {} or dead
    by_queue[queue], queues[#queues + 1] = jobs, queue
  end
  jobs[#jobs + 1] = jobs == dead and job or stamp(job, fields, 'enqueued_at', ms)
end

for _, set in ipairs({key.schedule, key.retry}) do
  local taken, bytes, page = 0, 0, 8
  local due = math.min(redis.call('ZCOUNT', set, '-inf', until_now), MOST_JOBS)
  while taken < due and bytes < MOST_BYTES do
    local jobs = redis.call('ZRANGE', set, taken, math.min(taken + page, due) - 1)
    for _, job in ipairs(jobs) do
      route(job)
      bytes = bytes + #job
    end
    taken = taken + #jobs
    page = math.max(1, math.min(2 * page, 128, math.floor(MOST_BYTES * taken / (bytes + 1)) - taken))
  end
  if taken > 0 then on_leave.later(set, taken) end
  local score = tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2] or '')
  if score and (not next_due or score < next_due) then next_due = score end
end

for _, queue in ipairs(queues) do
  if by_queue[queue] ~= dead then on_enter.queue(queue, by_queue[queue]) end
end
on_enter.dead(dead, dead_most, dead_keep_for)
return {#dead, next_due and as_seconds(math.max(0, next_due - now())) or ''}
