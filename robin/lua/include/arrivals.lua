-- What Redis adds to a new job, which comes to it without its closing brace.
--@include moves
--@include time

-- `when` is '' for now, '+<seconds>' or '@<epoch seconds>'. Returns false for a job that is due.
local function due_time(when)
  local due = when ~= '' and string.sub(when, 2) + (string.sub(when, 1, 1) == '+' and now() or 0)
  return due and due > now() and due
end

local function closing(due, expires_at)
  local ms = now_ms()
  local ending = due and ',"created_at":' .. ms .. '}' or ',"created_at":' .. ms .. ',"enqueued_at":' .. ms .. '}'
  return expires_at and string.format(',"expires_at":%.0f', expires_at * 1000) .. ending or ending
end

local function expiry_of(fields, due)
  return fields.expires_in and (due or now()) + fields.expires_in
end

local function place(lane, due, jobs)
  if due then on_enter.later(key.schedule, due, jobs) else on_enter.back(lane, jobs) end
end
