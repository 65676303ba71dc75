-- Move jobs out of a process's in-flight hash. A job that is no longer there is left alone, so repeating is harmless.
-- Arguments: identity, then for each job
--   field, where to ('done', 'skipped', 'dropped', 'retry', 'schedule', 'dead' or 'back'), whether it failed (1 or 0),
--   delay, new bytes (for 'dropped', the error's class and message as JSON; for 'back', '' if it is unchanged),
--   and its ending's jid ('' if it has none), seconds and record
-- Result: 1
local inflight = key.inflight .. ARGV[1]
--@include server
--@include count
--@include on_enter
--@include on_leave
--@include put_back

expect_places()

local any_cancelled = redis.call('EXISTS', key.cancelled) == 1
local moment, processed, failed, dead, returning = now(), 0, 0, {}, {}
local fields, retries = {}, {}
for at = 2, #ARGV, 8 do fields[#fields + 1] = ARGV[at] end
local held = on_leave.flight_with_jobs(inflight, fields)
for at = 2, #ARGV, 8 do
  local field, to, failure, delay, job, jid, seconds, record = unpack(ARGV, at, at + 7)
  local fetched = held[field]
  if fetched then
    held[field] = nil
    if to == 'back' then
      local _, number, lane = parse_field(field)
      returning[#returning + 1] = {number = number, lane = lane, job = job ~= '' and job or fetched}
    else
      on_leave.run(fetched)
      if jid ~= '' then
        keep_ending(jid, seconds, record)
        redis.call('ZREM', key.cancelled, jid)
      end
      if to == 'dead' then
        dead[#dead + 1] = job
      elseif to == 'retry' or to == 'schedule' then
        local set = to == 'retry' and key.retry or key.schedule
        if not (any_cancelled and on_leave.cancelled(job)) then on_enter.again(set, moment + delay, job, retries) end
      elseif to == 'dropped' then
        on_leave.life(fetched, 'dead', cjson.decode(job))
      else
        on_leave.life(fetched, to)
      end
      processed, failed = processed + (to == 'schedule' and 0 or 1), failed + failure
    end
  end
end
on_enter.retries(retries)
put_back(returning, dead)
on_enter.dead(dead)
count(key.processed, processed)
count(key.failed, failed)
return 1
