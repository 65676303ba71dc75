-- Move jobs out of a process's in-flight hash. A job that is no longer there is left alone, so repeating is harmless.
-- Arguments: identity, the dead set's most jobs and seconds, then for each job
--   field, where to ('away', 'retry', 'schedule', 'dead' or 'back'), whether it failed (1 or 0), delay, new bytes
-- Result: 1
local inflight, dead_most, dead_keep_for = key.inflight .. ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
--@include server
--@include count
--@include on_enter
--@include on_leave
--@include put_back

for _, set in ipairs({key.retry, key.schedule, key.dead}) do expect(set, 'zset') end
expect(key.queues, 'set')
expect(key.recoveries, 'hash')

local processed, failed, dead, returning = 0, 0, {}, {}
for at = 4, #ARGV, 5 do
  local field, to, failure, delay, job = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
  local fetched = redis.call('HGET', inflight, field)
  if fetched then
    on_leave.flight(inflight, {field})
    if to == 'back' then
      local _, number, lane = parse_field(field)
      returning[#returning + 1] = {number = number, lane = lane, job = fetched}
    else
      on_leave.run(fetched)
      if to == 'dead' then
        dead[#dead + 1] = job
      elseif to ~= 'away' then
        on_enter.later(to == 'retry' and key.retry or key.schedule, now() + delay, {job})
      end
      processed, failed = processed + (to == 'schedule' and 0 or 1), failed + failure
    end
  end
end
put_back(returning, dead)
on_enter.dead(dead, dead_most, dead_keep_for)
count(key.processed, processed)
count(key.failed, failed)
return 1
