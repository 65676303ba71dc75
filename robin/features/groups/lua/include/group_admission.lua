-- Admission: moving a key's jobs from its waiting lists to their queues, as far as its limits allow.
-- Whatever changes a key calls `touch`. Each touched key is then *settled* once, when the script ends.
--@include enqueue
--@include group_jobs
--@include group_rates
--@include group_state
--@include hooks
--@include key_types
--@include lanes
--@include sorted_sets
--@include time

local RECHECK_DAMAGED_AFTER = 5 -- seconds

local touched, admitted_lanes, admitted, has_newcomer = {}, {}, {}, {}

local function is_paused(state)
  return state.paused_until and (state.paused_until == FOR_EVER or state.paused_until > now())
end

local function wake_key_at(member, time)
  redis.call('ZADD', key.group_wakes, as_seconds(time), member.group.name .. ':' .. member.name)
end

-- Take up to `count` jobs from the head of a waiting list.
local function pop_waiting(member, list, count)
  local length = member.state.lists[list]
  count = math.min(count, length)
  local jobs = redis.call('RPOP', list_key(member, list), count == 1 and '1' or count) or {}
  add_to_length(member, list, #jobs < count and -length or -count) -- it is short if another program has deleted it
  return jobs
end

-- The table of the jobs that `settle_touched` will add to a lane.
local function admitted_to(lane)
  if not admitted[lane] then admitted[lane], admitted_lanes[#admitted_lanes + 1] = {}, lane end
  return admitted[lane]
end

-- Give a job that has left a waiting list a slot, and send it on its way to a queue. Returns its jid.
local function admit(member, list, job, was_limited)
  local _, _, jid, queue, priority = read_header(job)
  local jobs = admitted_to(list ~= IN_ORDER and list or jid and priority .. ':' .. queue or '0:default')
  jobs[#jobs + 1] = was_limited and restamped(job) or job
  if not jid then return end -- another program put it there, and a worker will report it
  add_to_queue_count(member.group, queue, -1)
  hold_slot(member, jid)
  return jid
end

-- Of several waiting lists, the one whose head goes next: a suspect, or else the highest priority, or else the oldest.
local function next_list(member)
  local best, best_rank, best_time
  for list in pairs(member.state.lists) do
    local letters, priority = string.match(list, '^(s*)(%-?%d+):')
    local rank = letters and 1000 * #letters + priority or 0
    local time = ready_at(redis.call('LINDEX', list_key(member, list), -1))
    if not best or rank > best_rank or (rank == best_rank and time < best_time) then
      best, best_rank, best_time = list, rank, time
    end
  end
  return best
end

local function fill_slots(member, room)
  while room > 0 and member.waiting > 0 do
    local list, length = next(member.state.lists)
    local count = room
    if length < member.waiting then list, count = next_list(member), 1 end
    for _, job in ipairs(pop_waiting(member, list, count)) do
      if admit(member, list, job, true) then room = room - 1 end
    end
  end
end

-- A key with no concurrency limit keeps one job in each lane. So the lane is a ring, in which keys take turns.
local function give_turns(member)
  local state, has_rate = member.state, starts_left(member) < math.huge
  for list in pairs(state.lists) do
    while state.lists[list] and not (state.turns and state.turns[list]) do
      local job = pop_waiting(member, list, 1)[1]
      local jid = job and admit(member, list, job, has_rate)
      if jid then
        state.turns = state.turns or {}
        state.turns[list], state.yields = jid, member.had_turn
        has_newcomer[list] = has_newcomer[list] or not member.had_turn
      end
    end
  end
end

-- A busy key's next job joins the lane as its last one starts, so it would be ahead of every key that arrives while that
-- runs. This moves such jobs from the back of the lane to the end of `jobs`, once each, and adds their keys to `members`.
local function let_newcomers_pass(lane, jobs, members)
  local MAX_PASSED, place = 16, #jobs + 1
  for _ = 1, MAX_PASSED do
    local job = redis.call('LINDEX', lane_key(lane), 0) or ''
    local group_name, name, jid = read_header(job)
    local member = group_name and member_named(group_named(group_name), name)
    if not (member and member.state.yields and member.state.turns[lane] == jid) then return end
    member.state.yields, members[#members + 1] = nil, member
    table.insert(jobs, place, redis.call('LPOP', lane_key(lane)))
  end
end

local function settle(member)
  local state = member.state
  if state.paused_until then
    if state.paused_until == FOR_EVER then return end
    if is_paused(state) then return wake_key_at(member, state.paused_until) end
    state.paused_until = nil
  end
  if state.expires_at then
    if state.expires_at > now() then return wake_key_at(member, state.expires_at) end
    free_slot(member, state.retrying)
  end
  if not member.group.blocks then state.dead_job = nil end
  local concurrency = concurrency_of(member)
  if member.waiting == 0 or state.dead_job or (concurrency and member.held >= concurrency) then return end
  local starts = starts_left(member)
  if starts == 0 then
    wake_key_at(member, next_start_at(member))
  elseif concurrency then
    fill_slots(member, math.min(concurrency - member.held, starts))
  else
    give_turns(member)
  end
end

local function settle_touched()
  local members = touched
  touched = {}
  for _, member in ipairs(members) do
    member.changed = false
    -- Contained, so that one damaged key does not lose the jobs that others have admitted.
    if not call_contained(settle, member) then call_contained(wake_key_at, member, now() + RECHECK_DAMAGED_AFTER) end
  end
  local lanes, jobs_of = admitted_lanes, admitted
  admitted_lanes, admitted = {}, {}
  for _, lane in ipairs(lanes) do
    local jobs = jobs_of[lane]
    if has_type(lane_key(lane), 'list') then
      if has_newcomer[lane] then call_contained(let_newcomers_pass, lane, jobs, members) end
      enqueue(lane, jobs)
    else
      add_to_set(key.schedule, now(), jobs) -- where promote.lua finds and reports that
    end
  end
  has_newcomer = {}
  save_keys(members)
end

local function touch(member)
  if member.changed then return member end
  if #touched == 0 then at_script_end(settle_touched) end
  member.changed, touched[#touched + 1] = true, member
  return member
end

-- Add a job to one of the key's waiting lists. `lane` is where it was going, or where it came from.
local function add_waiting(member, job, lane, queue, at_head)
  local list = member.group.is_ordered and string.sub(lane, 1, 1) ~= 's' and IN_ORDER or lane
  redis.call(at_head and 'RPUSH' or 'LPUSH', list_key(member, list), job)
  add_to_length(touch(member), list, 1)
  add_to_queue_count(member.group, queue, 1)
end

-- Settle some of the keys whose pause or rate has run out. Returns when the next is due, or nil.
local function wake_due_keys()
  local MAX_KEYS = 500
  local due = redis.call('ZRANGEBYSCORE', key.group_wakes, '-inf', as_seconds(now()), 'LIMIT', 0, MAX_KEYS)
  if #due > 0 then
    redis.call('ZREMRANGEBYRANK', key.group_wakes, 0, #due - 1)
    for _, id in ipairs(due) do
      call_contained(function()
        local group_name, name = string.match(id, '^([^:]*):(.*)$')
        touch(member_named(group_named(group_name), name))
      end)
    end
    settle_touched()
  end
  return tonumber(redis.call('ZRANGE', key.group_wakes, 0, 0, 'WITHSCORES')[2] or '')
end
