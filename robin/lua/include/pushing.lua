-- New jobs, which are a script's arguments from some point on: any number of groups, each of
--   lane, when (as `due_time` takes it), 1 if its jobs have terms, count, and that many jobs without their closing brace
-- or of
--   one of `batch_steps`, a bid, 2, count, and that many arguments
-- A job's terms are its fields `unique_for`, `debounce`, `expires_in`, `noted` and `indexed`.
-- Such a job joins its batch by itself.
--@include arrivals
--@include batch_steps
--@include notes
--@include on_enter
--@include types
--@include unique

-- Call `visit` with each group's first three arguments, and the range of the rest.
local function each_group(at, visit)
  while at <= #ARGV do
    local last = at + 3 + ARGV[at + 3]
    visit(ARGV[at], ARGV[at + 1], ARGV[at + 2], at + 4, last)
    at = last + 1
  end
end

local created = {}
local function check_group(lane, when, kind)
  if lane == 'create' then created[when] = true end
  if lane == 'hold' and not (created[when] or is_live(when)) then
    error('<<The batch "' .. when .. '" has succeeded or expired, so it takes no more jobs.>>', 0)
  end
  if kind ~= '0' and lane ~= 'join' then expect_places() end
  if kind == '2' then return end
  if due_time(when) then return expect(key.schedule, 'zset') end
  expect(key.queues, 'set')
  expect(key.lanes, 'zset')
  expect(list_of(lane), 'list')
end

-- If the job is held back, returns its jid and that of the job which it duplicates.
local function push_on_terms(lane, due, body)
  local fields = decode(body .. '}')
  local holder = fields.unique_for and lock_holder(fields)
  if holder then return fields.jid, holder end
  if fields.debounce then due = math.max(due or 0, now() + fields.debounce) end
  local expires_at = expiry_of(fields, due)
  local job = body .. closing(due, expires_at)
  if fields.unique_for then take_lock(fields, math.min((due or now()) + fields.unique_for, expires_at or math.huge)) end
  if type(fields.bid) == 'string' then join_batch(fields.bid, {fields.jid}) end
  on_enter.index(fields)
  if fields.noted then write_note(fields.jid, 'job', due or now(), job) end
  place(lane, due, {job})
  if fields.debounce then on_enter.debounce(job, fields, due) end
end

local function check_pushes(at)
  each_group(at, check_group)
end

-- Returns {name, detail, name, detail...} for what was not done: a duplicate's jid and the jid of the job that has its
-- lock, or what a batch's step returned and ''.
local function push_all(at)
  local undone = {}
  local function note(name, detail)
    if name then undone[#undone + 1], undone[#undone + 2] = name, detail or '' end
  end
  each_group(at, function(lane, when, kind, first, last)
    if kind == '2' then return note(steps[lane](when, first, last)) end
    local due = due_time(when)
    if kind == '1' then
      for n = first, last do note(push_on_terms(lane, due, ARGV[n])) end
    else
      local ending, jobs = closing(due), {}
      for n = first, last do jobs[n - first + 1] = ARGV[n] .. ending end
      place(lane, due, jobs)
    end
  end)
  return undone
end
