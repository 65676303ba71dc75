-- Record the outcomes that need more than an acknowledgement: take jobs out of a process's in-flight hash, run their
-- operations, and move each to its destination. A job that is no longer in flight here is ignored, with its
-- operations, so repeating this script is harmless.
-- Arguments: identity, the number of in-flight ids, the number of moves, and then three lists:
--   1. In-flight ids: one for each move, and then one for each job of each call.
--   2. Moves. Each is a destination (as robin/store/transitions.py lists them), a delay in microseconds, and the job's
--      new bytes (for 'dropped', the error's class and message as JSON; for 'back', '' if the job is unchanged).
--      The destination 'plain_retry' is 'retry', for a job that is known to need no hook.
--   3. Calls, each of which runs one operation for several jobs: its name, its key, the number of jobs, the number of
--      arguments, a JSON list of how many of those each job has, and the arguments.
--      A *shared* call has '' for that list. It is made with all its arguments if any of its jobs is in flight here.
--   A job that succeeded has no move. It appears only in calls.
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
local inflight, id_count, move_count = key.inflight .. argv[1], tonumber(argv[2]), tonumber(argv[3])
local FIRST_ID = 4
local first_move = FIRST_ID + id_count

operations.clear_recoveries = {
  run = function(_, jobs)
    for _, job in ipairs(jobs) do clear_recoveries(job) end
  end,
}

local function read_calls()
  local calls, at, ids_before = {}, first_move + 3 * move_count, move_count
  while at <= #argv do
    local call = {
      run = operation_named(argv[at]).run, key = argv[at + 1], job_count = tonumber(argv[at + 2]),
      sizes_json = argv[at + 4], first_arg = at + 5, last_arg = at + 4 + argv[at + 3], ids_before = ids_before,
    }
    calls[#calls + 1], at, ids_before = call, call.last_arg + 1, ids_before + call.job_count
  end
  return calls
end

-- Returns each id's job (false if it was not in flight here), and how many jobs were removed.
local function take_from_inflight()
  local last_id = first_move - 1
  local jobs = redis.call('HMGET', inflight, unpack(argv, FIRST_ID, math.min(FIRST_ID + 999, last_id)))
  for from = FIRST_ID + 1000, last_id, 1000 do
    for _, job in ipairs(redis.call('HMGET', inflight, unpack(argv, from, math.min(from + 999, last_id)))) do
      jobs[#jobs + 1] = job
    end
  end
  return jobs, call_in_slices('HDEL', inflight, argv, FIRST_ID, last_id)
end

-- The arguments of those of a call's jobs that were still in flight, or nil if none was.
local function arguments_of(call, fetched_jobs)
  local ids_before, in_flight = call.ids_before, 0
  for i = ids_before + 1, ids_before + call.job_count do
    if fetched_jobs[i] then in_flight = in_flight + 1 end
  end
  if in_flight == 0 then return nil end
  local is_whole = in_flight == call.job_count and call.last_arg - call.first_arg < 4000 -- usual, and much faster
  if is_whole or call.sizes_json == '' then
    return {unpack(argv, call.first_arg, call.last_arg)}
  end
  local args, at = {}, call.first_arg
  for i, size in ipairs(cjson.decode(call.sizes_json)) do
    if fetched_jobs[ids_before + i] then
      for n = at, at + size - 1 do args[#args + 1] = argv[n] end
    end
    at = at + size
  end
  return args
end

-- After a call has failed, so that one job's error does not cost the others their operation.
local function call_for_each_job(call, fetched_jobs)
  local at = call.first_arg
  for i, size in ipairs(cjson.decode(call.sizes_json)) do
    if fetched_jobs[call.ids_before + i] then
      local args = {}
      for n = 1, size do args[n] = argv[at + n - 1] end
      call_contained(call.run, call.key, args)
    end
    at = at + size
  end
end

-- Step 1: take the jobs out of the in-flight hash, and run their operations.

check_destinations()
local calls = read_calls()
if move_count == 0 and #calls == 1 and calls[1].sizes_json == '' then -- plain successes, whose jobs need not be read
  local call, removed = calls[1], call_in_slices('HDEL', inflight, argv, FIRST_ID, first_move - 1)
  if removed > 0 then call_contained(call.run, call.key, {unpack(argv, call.first_arg, call.last_arg)}) end
  add_to_counter(key.processed, removed)
  return 1
end
local fetched_jobs, removed = take_from_inflight()
for _, call in ipairs(calls) do
  local args = arguments_of(call, fetched_jobs)
  local failed = args and not call_contained(call.run, call.key, args)
  if failed and call.job_count > 1 and call.sizes_json ~= '' then call_for_each_job(call, fetched_jobs) end
end
if move_count == 0 then
  add_to_counter(key.processed, removed)
  return 1
end

-- Step 2: move the jobs that have a destination.

-- Retries that no hook needs are collected as {score, job, score, job...}, to be added with one ZADD.
local plain_retries, reschedule_labels = {}, nil

-- The job's fields, if a hook needs them.
local function fields_for_hooks(job)
  reschedule_labels = reschedule_labels or hook_labels('before_reschedule', 'after_reschedule')
  for i = 1, #reschedule_labels do
    if find(job, reschedule_labels[i], 1, true) then return decode(job) end
  end
end

local function reschedule(job, due, is_retry, is_plain)
  local fields = not is_plain and fields_for_hooks(job)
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

local any_cancelled, moment = redis.call('EXISTS', key.cancelled_jids) == 1, now()
local any_recovered = redis.call('EXISTS', key.recoveries) == 1
local moved, returning, dead = {}, {}, {}
local processed, failed = removed, 0 -- a job that will run again without having failed does not count as processed
for i = 1, move_count do
  local id, fetched, at = argv[FIRST_ID + i - 1], fetched_jobs[i], first_move + 3 * (i - 1)
  if fetched and not moved[id] then
    moved[id] = true
    local destination, delay, job = argv[at], argv[at + 1], argv[at + 2]
    local is_put_back = destination == 'back' or destination == 'unstarted'
    if any_recovered and not is_put_back then clear_recoveries(fetched) end
    if destination == 'plain_retry' or destination == 'retry' or destination == 'schedule' then
      local is_retry = destination ~= 'schedule'
      if not (any_cancelled and finish_if_cancelled(job)) then
        reschedule(job, moment + delay / 1e6, is_retry, destination == 'plain_retry')
      end
      if is_retry then failed = failed + 1 else processed = processed - 1 end
    elseif is_put_back then
      if destination == 'unstarted' then run_hooks('start_withdrawn', fetched) end
      local _, number, lane = parse_inflight_id(id)
      returning[#returning + 1] = {number = number, lane = lane, job = job ~= '' and job or fetched}
      processed = processed - 1
    elseif destination == 'dead' then
      dead[#dead + 1], failed = job, failed + 1
    elseif destination == 'dropped' then
      run_hooks('job_finished', fetched, nil, 'dropped', cjson.decode(job))
      failed = failed + 1
    elseif destination == 'unreported' then
      run_hooks('success_unreported', fetched, nil, argv[1])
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
add_to_counter(key.processed, processed)
add_to_counter(key.failed, failed)
return 1
