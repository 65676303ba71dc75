-- Move jobs out of a process's in-flight hash. A job that is no longer there is left alone, so repeating is harmless.
-- Arguments: identity, number of jobs, then for each job
--   field, where to ('done', 'skipped', 'dropped', 'retry', 'schedule', 'dead' or 'back'), delay in microseconds,
--   new bytes (for 'dropped', the error's class and message as JSON; for 'back', '' if it is unchanged),
--   then for each job that has an ending: field, jid, seconds, record
-- Result: 1
local inflight, last = key.inflight .. ARGV[1], 2 + 4 * tonumber(ARGV[2])
--@include server
--@include count
--@include on_enter
--@include on_leave
--@include put_back

expect_places()

local any_cancelled = redis.call('EXISTS', key.cancelled) == 1
local moment, processed, failed, dead, returning = now(), 0, 0, {}, {}
local FAILURES = {retry = 1, dropped = 1, dead = 1}
local given, fields, endings, retries = ARGV, {}, {}, {}
for at = 3, last, 4 do fields[(at + 1) / 4] = given[at] end
for at = last + 1, #given, 4 do endings[given[at]] = at end
local held = on_leave.flight_with_jobs(inflight, fields)
for at = 3, last, 4 do
  local field, to, delay, job = given[at], given[at + 1], given[at + 2], given[at + 3]
  local fetched = held[field]
  if fetched then
    held[field] = nil
    if to == 'back' then
      local _, number, lane = parse_field(field)
      returning[#returning + 1] = {number = number, lane = lane, job = job ~= '' and job or fetched}
    else
      on_leave.run(fetched)
      if endings[field] then
        local jid, seconds, record = unpack(given, endings[field] + 1, endings[field] + 3)
        keep_ending(jid, seconds, record)
        redis.call('ZREM', key.cancelled, jid)
      end
      if to == 'dead' then
        dead[#dead + 1] = job
      elseif to == 'retry' or to == 'schedule' then
        local set = to == 'retry' and key.retry or key.schedule
        if not (any_cancelled and on_leave.cancelled(job)) then on_enter.again(set, moment + delay / 1e6, job, retries) end
      elseif to == 'dropped' then
        on_leave.life(fetched, 'dead', cjson.decode(job))
      else
        on_leave.life(fetched, to)
      end
      processed, failed = processed + (to == 'schedule' and 0 or 1), failed + (FAILURES[to] or 0)
    end
  end
end
on_enter.retries(retries)
put_back(returning, dead)
on_enter.dead(dead)
count(key.processed, processed)
count(key.failed, failed)
return 1
