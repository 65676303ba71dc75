-- Put back the jobs of a process that is gone, end its lease and unregister it.
-- Arguments: identity, why ('expired', 'died', 'bloated' or 'stopped'), max_recoveries,
--   then the slots of any jobs that were past their timeout
-- Result: {jobs put back, jobs sent to the dead set}
local identity, why, most_recoveries = ARGV[1], ARGV[2], tonumber(ARGV[3])
--@include server
--@include lease
--@include on_leave
--@include put_back
local inflight, process = key.inflight .. identity, key.process .. identity
local MOST_NOTICES, NOTICE_SECONDS = 100000, 86400

if why == 'expired' and redis.call('EXISTS', process) == 1 then return {0, 0} end
expect_places()
expect(key.leader, 'hash')
expect(key.processes, 'set')
expect(key.recovered, 'list')

local timed_out = {}
for at = 4, #ARGV do timed_out[ARGV[at]] = true end

-- No job is to blame when its process was ended because of a timeout, or was stopping anyway, unless for its memory.
local stopping = why == 'stopped' or redis.call('HGET', key.holders, identity) == 'stopping'
local blame = #ARGV == 3 and (why == 'bloated' or not stopping)
local held, fields, returning, dead, notices = redis.call('HGETALL', inflight), {}, {}, {}, {}
local function take_back(field, job)
  local slot, number, lane = parse_field(field)
  local poison = false
  local decoded = (blame or timed_out[slot]) and decode(job)
  if decoded and timed_out[slot] then
    -- The worker that takes it next records the failure, since that needs the job's options and the app's handlers.
    job = stamp(job, decoded, 'timed_out_at', now_ms())
  elseif decoded then
    job = stamp(job, decoded, 'recovered_at', now_ms())
    local recoveries = redis.call('HINCRBY', key.recoveries, recovery_id(decoded), 1)
    poison = recoveries > most_recoveries
    if recoveries >= math.min(2, most_recoveries) then lane = string.gsub(lane, '^s?', 's', 1) end
  end
  if poison then
    on_leave.run(job)
    dead[#dead + 1] = job
  else
    returning[#returning + 1] = {number = number, lane = lane, job = job}
  end
  if why ~= 'stopped' then notices[#notices + 1] = (poison and '1 ' or '0 ') .. identity .. ' ' .. job end
end

local cancelled = 0
for at = 1, #held, 2 do
  fields[#fields + 1] = held[at]
  if on_leave.cancelled(held[at + 1]) then cancelled = cancelled + 1 else take_back(held[at], held[at + 1]) end
end

on_leave.flight(inflight, fields)
put_back(returning, dead)
on_enter.dead(dead, {error_class = 'robin.PoisonJob', error_message = 'Its process died under it too often.'})
if #notices > 0 then
  sliced('LPUSH', key.recovered, notices)
  redis.call('LTRIM', key.recovered, 0, MOST_NOTICES - 1)
  redis.call('EXPIRE', key.recovered, NOTICE_SECONDS)
end

release_lease(identity)
redis.call('HDEL', key.holders, identity)
redis.call('SREM', key.processes, identity)
redis.call('DEL', process, process .. ':work', process .. '-signals')
return {#fields - cancelled - #dead, #dead}
