-- Record the outcomes that need more than an acknowledgement: take jobs out of a process's in-flight hash, run their
-- operations, and move each to its destination. A job that is no longer in flight here is ignored, with its
-- operations, so repeating this script is harmless.
-- Arguments: identity, the number of moves, then for each move
--     in-flight id, destination (as robin/store/inflight.py lists them), delay in microseconds, the job's new bytes
--     (for 'dropped', the error's class and message as JSON; for 'back', '' if the job is unchanged)
--   then any number of operation calls, each of which serves several jobs:
--     name, key, a JSON list of how many arguments each job has, each job's in-flight id, and all their arguments
--   A job that succeeded has no move. It appears only in operation calls.
-- Result: 1
--@include allow_oom
--@include counters
--@include decode
--@include destinations
--@include finish_cancelled
--@include hooks
--@include move_to_dead
--@include recoveries
--@include remove_jobs
--@include requeue
--@include slices
--@include sorted_sets
--@include time

local argv, find = ARGV, string.find -- locals are faster than globals, in the loops over jobs
local inflight, move_count = key.inflight .. argv[1], tonumber(argv[2])

operations.clear_recoveries = {
  run = function(_, jobs)
    for _, job in ipairs(jobs) do clear_recoveries(job) end
  end,
}

-- Returns the in-flight ids of the moves and then of each call, and the calls.
local function read_arguments()
  local ids, calls, id_count, at = {}, {}, move_count, 3 + 4 * move_count
  for i = 1, move_count do ids[i] = argv[4 * i - 1] end
  while at <= #argv do
    local sizes = cjson.decode(argv[at + 2])
    local first_arg = at + 3 + #sizes
    calls[#calls + 1] = {
      run = operation_named(argv[at]).run, key = argv[at + 1], sizes = sizes, ids_before = id_count, first_arg = first_arg,
    }
    local arg_count = 0
    for i = 1, #sizes do ids[id_count + i], arg_count = argv[at + 2 + i], arg_count + sizes[i] end
    id_count, at = id_count + #sizes, first_arg + arg_count
  end
  return ids, calls
end

-- Returns each id's job (false if it was not in flight here), and how many jobs were removed.
local function take_from_inflight(ids)
  local jobs = redis.call('HMGET', inflight, unpack(ids, 1, math.min(1000, #ids)))
  for from = 1001, #ids, 1000 do
    local more = redis.call('HMGET', inflight, unpack(ids, from, math.min(from + 999, #ids)))
    for i = 1, #more do jobs[from + i - 1] = more[i] end
  end
  return jobs, call_in_slices('HDEL', inflight, ids)
end

-- Run an operation once, with the arguments of all its jobs that were still in flight.
local function run_call(call, fetched_jobs)
  local sizes, ids_before, at = call.sizes, call.ids_before, call.first_arg
  local args, arg_count, any_in_flight = {}, 0, false
  for i = 1, #sizes do
    local size = sizes[i]
    if fetched_jobs[ids_before + i] then
      for n = 1, size do args[arg_count + n] = argv[at + n - 1] end
      arg_count, any_in_flight = arg_count + size, true
    end
    at = at + size
  end
  if any_in_flight then call.run(call.key, args) end
end

-- Retries that no hook needs are collected as {score, job, score, job...}, to be added with one ZADD.
local plain_retries, reschedule_labels = {}, hook_labels('before_reschedule', 'after_reschedule')

local function reschedule(job, due, is_retry)
  local fields
  for i = 1, #reschedule_labels do
    if find(job, reschedule_labels[i], 1, true) then
      fields = decode(job)
      break
    end
  end
  if is_retry and not fields then
    local length = #plain_retries
    plain_retries[length + 1], plain_retries[length + 2] = as_seconds(due), job
  elseif fields and run_hooks('before_reschedule', job, fields, due) then
    finish_removed(job, 'replaced')
  else
    add_to_set(is_retry and key.retry or key.schedule, due, {job})
    if fields then run_hooks('after_reschedule', job, fields, due, is_retry) end
  end
end

-- Returns how many of the jobs will run again without having failed, and how many failed.
local function run_moves(ids, fetched_jobs)
  local any_cancelled, moment = redis.call('EXISTS', key.cancelled_jids) == 1, now()
  local moved, returning, dead, postponed, failed = {}, {}, {}, 0, 0
  for i = 1, move_count do
    local id, fetched = ids[i], fetched_jobs[i]
    if fetched and not moved[id] then
      moved[id] = true
      local destination, delay, job = argv[4 * i], argv[4 * i + 1], argv[4 * i + 2]
      if destination ~= 'back' then clear_recoveries(fetched) end
      if destination == 'retry' or destination == 'schedule' then
        local is_retry = destination == 'retry'
        if not (any_cancelled and finish_if_cancelled(job)) then reschedule(job, moment + delay / 1e6, is_retry) end
        if is_retry then failed = failed + 1 else postponed = postponed + 1 end
      elseif destination == 'back' then
        local _, number, lane = parse_inflight_id(id)
        returning[#returning + 1] = {number = number, lane = lane, job = job ~= '' and job or fetched}
        postponed = postponed + 1
      elseif destination == 'dead' then
        dead[#dead + 1], failed = job, failed + 1
      elseif destination == 'dropped' then
        run_hooks('job_finished', fetched, nil, 'dropped', cjson.decode(job))
        failed = failed + 1
      elseif destination == 'cancelled' then
        finish_cancelled(fetched, decode(fetched))
      else
        run_hooks('job_finished', fetched, nil, 'skipped')
      end
    end
  end
  call_in_slices('ZADD', key.retry, plain_retries)
  requeue(returning, dead)
  move_to_dead(dead)
  return postponed, failed
end

check_destinations()
local ids, calls = read_arguments()
local fetched_jobs, removed = take_from_inflight(ids)
for _, call in ipairs(calls) do run_call(call, fetched_jobs) end
local postponed, failed = 0, 0
if move_count > 0 then postponed, failed = run_moves(ids, fetched_jobs) end
add_to_counter(key.processed, removed - postponed)
add_to_counter(key.failed, failed)
return 1
