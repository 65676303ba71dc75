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

local function bound_for(lane)
  if not by_lane[lane] then by_lane[lane], lanes[#lanes + 1] = fits(list_of(lane), 'list') and {} or dead, lane end
  return by_lane[lane]
end

-- A job as Robin writes it, with no object among its arguments, no priority and no debounce, needs no decoding, which
-- is a third of a move. The searches start at rare letters. Returns its queue and its new bytes.
local find, sub, byte, match = string.find, string.sub, string.byte, string.match
local LABEL, COMMA, QUOTE, BRACE = ',"enqueued_at":', 44, 34, 125
local ENDING = LABEL .. ms .. '}'
local function read_plain(job)
  local at = not (find(job, '{', 2, true) or find(job, 'priority"', 1, true) or find(job, 'bounce"', 1, true))
    and find(job, 'queue":"', 1, true)
  if not at or byte(job, at - 1) ~= QUOTE or byte(job, at - 2) ~= COMMA then return end
  local queue = match(job, '^([^"\\]+)","jid":', at + 8)
  local created = queue and find(job, 'created_at":', at, true)
  if not created or sub(job, 1, 10) ~= '{"class":"' then return end
  local after = created + 25 -- 13 digits, or it is not in milliseconds
  if not find(job, '^%d%d%d%d%d%d%d%d%d%d%d%d%d', created + 12) then return end
  if after == #job and byte(job, after) == BRACE then return queue, sub(job, 1, after - 1) .. ENDING end
  local _, last = find(job, '^,"enqueued_at":%d+[,}]', after)
  if last then return queue, sub(job, 1, after + #LABEL - 1) .. ms .. sub(job, last) end
end

local function route(job)
  local queue, stamped = read_plain(job)
  local fields = not queue and decode(job)
  local lane = queue and '0:' .. queue or fields and lane_for(fields)
  if not lane then return table.insert(dead, job) end
  if fields and fields.debounce then on_leave.debounce(job, fields) end
  local jobs = by_lane[lane] or bound_for(lane)
  jobs[#jobs + 1] = jobs == dead and job or stamped or stamp(job, fields, 'enqueued_at', ms)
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
