-- The last check, as a grouped job is fetched. Its key may have been paused or have used its rate since it was admitted.
-- Or it may never have been admitted, because the first release of Robin put it in its queue.
--@include group_admission

-- If this is the dead job that blocks its key, it has been retried, and is the key's head again.
local function reclaim_head(member, jid)
  if member.state.dead_job ~= jid then return end
  member.state.dead_job = nil
  hold_slot(touch(member), jid)
end

-- Returns 'start', or the end of the waiting list at which the job belongs: 'head' or 'back'.
local function verdict_on(member, jid)
  local state, concurrency = member.state, concurrency_of(member)
  reclaim_head(member, jid)
  if concurrency and not state.slots[jid] then return 'back' end
  if is_paused(state) or starts_left(member) == 0 or (concurrency and member.held > concurrency) then
    free_slot(member, jid)
    return 'head'
  end
  if starts_left(member) < math.huge then record_start(touch(member), jid) end
  if state.retrying == jid then forget_retry(touch(member).state) end
  if not concurrency and free_slot(member, jid) then touch(member).had_turn = true end
  return 'start'
end

-- Take up to `share` more of a key's jobs for this fetch.
local function take_turns(member, lane, share)
  local count = member.state.lists[lane] and math.min(share, starts_left(member)) or 0
  local jobs = count > 0 and pop_waiting(touch(member), lane, count) or {}
  add_to_queue_count(member.group, (select(2, parse_lane(lane))), -#jobs)
  for _, job in ipairs(starts_left(member) < math.huge and jobs or {}) do
    record_start(member, select(3, read_header(job)) or '')
  end
  return jobs
end

-- With nothing else in the lane, the keys that have just had their turns share the rest of the fetch.
local function add_further_turns(allowed, members, lane, room)
  local share, jobs_of = math.floor(room / #members), {}
  for i, member in ipairs(members) do
    local ok, jobs = call_contained(take_turns, member, lane, share)
    jobs_of[i] = ok and jobs or {}
  end
  for turn = 1, share do
    for i = 1, #members do allowed[#allowed + 1] = jobs_of[i][turn] end
  end
end

-- Read each job's header, and then the states of all their keys at once.
local function read_headers(jobs)
  local group_of, name_of_key, jid_of, unread = {}, {}, {}, {}
  local group, names = {}, nil
  for i = 1, #jobs do
    local group_name, name, jid = read_identity(jobs[i])
    if group_name then
      if group_name ~= group.name then
        group = group_named(group_name, jobs[i])
        names = unread[group] or {}
        unread[group] = names
      end
      group_of[i], name_of_key[i], jid_of[i] = group, name, jid
      if not group.members[name] then names[#names + 1] = name end
    end
  end
  for each, its_names in pairs(unread) do call_contained(preload, each, its_names) end
  return group_of, name_of_key, jid_of
end

-- A job that could not be checked, or could not join its waiting list, must not run. It goes to the schedule, and comes
-- round again until its key is repaired. Only if the schedule is damaged too is it allowed, since it would be lost.
local postponed_count = 0
local function postpone_unchecked(job, allowed)
  postponed_count = postponed_count + 1
  local due = now() + RECHECK_DAMAGED_AFTER + postponed_count / 1e6 -- each a little later, to keep their order
  if not call_contained(add_to_set, key.schedule, due, {job}) then allowed[#allowed + 1] = job end
end

-- For when the groups themselves can't be read. Returns the jobs that are in none.
local function postpone_grouped(jobs)
  local allowed = {}
  for _, job in ipairs(jobs) do
    if read_identity(job) then postpone_unchecked(job, allowed) else allowed[#allowed + 1] = job end
  end
  return allowed
end

local function return_to_key(refusal, lane)
  add_waiting(refusal.member, refusal.job, lane, (select(4, read_header(refusal.job))), refusal.at == 'head')
end

-- Returns the jobs that may start, of those that a fetch has taken from a lane, and up to `room` more.
-- If this raised an error, the fetch would run them all. So each step that uses a group's keys is contained.
local function screen_jobs(lane, jobs, room)
  local are_read, group_of, name_of_key, jid_of = call_contained(read_headers, jobs)
  if not are_read then return postpone_grouped(jobs) end
  local allowed, refused, had_turns, reached = {}, {}, {}, 0
  local function check_the_rest() -- one contained call for all the jobs costs less than one for each
    for i = reached + 1, #jobs do
      reached = i
      local group, name = group_of[i], name_of_key[i]
      -- An ordered key in the short form has no pause and no limits of its own, so its one slot is all that matters.
      local text = group and not (group.rate or group.members[name]) and group.is_ordered and group.texts[name]
      local member = group and not (text and sub(text, 1, JID_LENGTH) == jid_of[i]) and member_named(group, name)
      local has_turn = member and member.state.turns and member.state.turns[lane] == jid_of[i]
      local verdict = member and verdict_on(member, jid_of[i]) or 'start'
      if verdict == 'start' then
        if has_turn and not concurrency_of(member) then had_turns[#had_turns + 1] = member end
        allowed[#allowed + 1] = jobs[i]
      else -- those for the head go in reverse, to keep their order
        table.insert(refused, verdict == 'head' and 1 or #refused + 1, {member = member, job = jobs[i], at = verdict})
      end
    end
  end
  while not call_contained(check_the_rest) do postpone_unchecked(jobs[reached], allowed) end
  for _, refusal in ipairs(refused) do
    if not call_contained(return_to_key, refusal, lane) then postpone_unchecked(refusal.job, allowed) end
  end
  if #had_turns > 0 and room >= #had_turns then add_further_turns(allowed, had_turns, lane, room) end
  call_contained(settle_touched)
  return allowed
end
