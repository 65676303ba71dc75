-- Put new jobs on their queues, or in the schedule.
-- Arguments: any number of groups, each of
--   lane, when ('' for now, '+<seconds>' or '@<epoch seconds>'), count, and that many jobs without their closing brace
-- Result: 1
--@include on_enter
--@include types

-- Call `visit` with each group's lane, due time (false for now), and first and last argument.
local function each_group(visit)
  local at = 1
  while at <= #ARGV do
    local when, last = ARGV[at + 1], at + 2 + ARGV[at + 2]
    local due = when ~= '' and string.sub(when, 2) + (string.sub(when, 1, 1) == '+' and now() or 0)
    visit(ARGV[at], due and due > now() and due, at + 3, last)
    at = last + 1
  end
end

local function check(lane, due)
  if due then return expect(key.schedule, 'zset') end
  expect(key.queues, 'set')
  expect(key.lanes, 'zset')
  expect(list_of(lane), 'list')
end

local ms = now_ms()
local function store(lane, due, first, last)
  local ending = due and ',"created_at":' .. ms .. '}' or ',"created_at":' .. ms .. ',"enqueued_at":' .. ms .. '}'
  local jobs = {}
  for at = first, last do jobs[at - first + 1] = ARGV[at] .. ending end
  if due then on_enter.later(key.schedule, due, jobs) else on_enter.back(lane, jobs) end
end

each_group(check)
each_group(store)
return 1
