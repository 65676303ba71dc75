-- Put new jobs on their queues, or in the schedule.
-- Arguments: any number of groups, each of
--   queue, when ('' for now, '+<seconds>' or '@<epoch seconds>'), count, and that many jobs without their closing brace
-- Result: 1
--@include on_enter
--@include types

local groups, at = {}, 1
while at <= #ARGV do
  local queue, when, count = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2])
  local due = when ~= '' and tonumber(string.sub(when, 2)) + (string.sub(when, 1, 1) == '+' and now() or 0)
  if due and due > now() then
    expect(key.schedule, 'zset')
  else
    due = nil
    expect(key.queue .. queue, 'list')
  end
  groups[#groups + 1] = {queue = queue, due = due, first = at + 3, count = count}
  at = at + 3 + count
end
expect(key.queues, 'set')

local ms = now_ms()
for _, group in ipairs(groups) do
  local ending = ',"created_at":' .. ms .. (group.due and '}' or ',"enqueued_at":' .. ms .. '}')
  local jobs = {}
  for i = 1, group.count do jobs[i] = ARGV[group.first + i - 1] .. ending end
  if group.due then on_enter.later(key.schedule, group.due, jobs) else on_enter.queue(group.queue, jobs) end
end
return 1
