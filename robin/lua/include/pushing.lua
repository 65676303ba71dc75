-- New jobs, which are a script's arguments from some point on: any number of groups, each of
--   lane, when ('' for now, '+<seconds>' or '@<epoch seconds>'), 1 if its jobs have terms, count,
--   and that many jobs without their closing brace
-- A job's terms are its fields `unique_for`, `debounce` and `expires_in`.
--@include on_enter
--@include types
--@include unique

-- Call `visit` with each group's lane, due time (false for now), whether it has terms, and first and last argument.
local function each_group(at, visit)
  while at <= #ARGV do
    local when, last = ARGV[at + 1], at + 3 + ARGV[at + 3]
    local due = when ~= '' and string.sub(when, 2) + (string.sub(when, 1, 1) == '+' and now() or 0)
    visit(ARGV[at], due and due > now() and due, ARGV[at + 2] == '1', at + 4, last)
    at = last + 1
  end
end

local function check_group(lane, due, has_terms)
  if due or has_terms then expect(key.schedule, 'zset') end
  if has_terms then expect(key.cancelled, 'zset') end
  if due then return end
  expect(key.queues, 'set')
  expect(key.lanes, 'zset')
  expect(list_of(lane), 'list')
end

local function closing(due)
  local ms = now_ms()
  return due and ',"created_at":' .. ms .. '}' or ',"created_at":' .. ms .. ',"enqueued_at":' .. ms .. '}'
end

local function place(lane, due, jobs)
  if due then on_enter.later(key.schedule, due, jobs) else on_enter.back(lane, jobs) end
end

-- Returns the jid of the job that this one would duplicate, and its own, if it is held back.
local function push_on_terms(lane, due, body)
  local fields = decode(body .. '}')
  local holder = fields.unique_for and lock_holder(fields)
  if holder then return holder, fields.jid end
  if fields.debounce then due = math.max(due or 0, now() + fields.debounce) end
  local expires_at = fields.expires_in and (due or now()) + fields.expires_in
  local job = body .. (expires_at and string.format(',"expires_at":%.0f', expires_at * 1000) or '') .. closing(due)
  -- A job that has expired where it waits must not keep out the one that would do its work.
  if fields.unique_for then take_lock(fields, math.min((due or now()) + fields.unique_for, expires_at or math.huge)) end
  place(lane, due, {job})
  for _, earlier in ipairs(fields.debounce and mark_debounced(job, fields, due) or {}) do
    if on_leave.place(key.schedule, false, earlier) then on_leave.deleted(earlier) end
  end
end

local function check_pushes(at)
  each_group(at, check_group)
end

-- Returns {jid, the jid of the job that it duplicates, ...} for those that were held back.
local function push_all(at)
  local duplicates = {}
  each_group(at, function(lane, due, has_terms, first, last)
    if has_terms then
      for n = first, last do
        local holder, jid = push_on_terms(lane, due, ARGV[n])
        if holder then duplicates[#duplicates + 1], duplicates[#duplicates + 2] = jid, holder end
      end
    else
      local ending, jobs = closing(due), {}
      for n = first, last do jobs[n - first + 1] = ARGV[n] .. ending end
      place(lane, due, jobs)
    end
  end)
  return duplicates
end
