-- Move due jobs from the schedule and the retry set to the back of their queues.
-- Arguments: none
-- Result: {how many had no usable queue and died, seconds until the next is due ('' if there is none)}
--@include server
--@include on_enter
--@include on_leave
--@include types
local MOST_JOBS, MOST_BYTES = 2000, 4 * 2 ^ 20 -- from each set, so that Redis is held for a few milliseconds

expect_places()

local until_now, ms = as_seconds(now()), now_ms()
local lanes, by_lane, dead, next_due = {}, {}, {}, nil

local function route(job)
  local fields = decode(job)
  local lane = fields and lane_for(fields)
  if not lane then return table.insert(dead, job) end
  if fields.debounce then on_leave.debounce(job, fields) end
  local jobs = by_lane[lane]
  if not jobs then
    jobs = fits(list_of(lane), 'list') and {} or dead
    by_lane[lane], lanes[#lanes + 1] = jobs, lane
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

for _, lane in ipairs(lanes) do
  if by_lane[lane] ~= dead then on_enter.back(lane, by_lane[lane]) end
end
on_enter.dead(dead)
return {#dead, next_due and as_seconds(math.max(0, next_due - now())) or ''}
