-- Claim a cron entry's tick and push its job, in one step.
-- Arguments: the entry's name, the tick ('' for a run at someone's wish), the job's jid ('' if it was held back),
--   then groups of jobs, as `pushing` describes them
-- Result: as `push_all` gives it, or 0 if the tick is claimed already or still to come, or the entry is paused
local name, tick, jid = ARGV[1], tonumber(ARGV[2]), ARGV[3]
--@include server
--@include cron
--@include pushing
local history, MOST_RUNS, KEEP_FOR = key.cron_history .. name, 100, 400 * 86400

if tick and (tick <= last_tick(name) or tick > now() or redis.call('SISMEMBER', key.cron_paused, name) == 1) then
  return 0
end
expect(history, 'list')
check_pushes(4)
if tick then redis.call('HSET', key.cron_ticks, name, ARGV[2]) end
local duplicates = push_all(4)
for at = 1, #duplicates, 2 do
  if duplicates[at] == jid then jid = '' end
end
redis.call('LPUSH', history, as_seconds(now()) .. ' ' .. ARGV[2] .. ' ' .. jid)
redis.call('LTRIM', history, 0, MOST_RUNS - 1)
redis.call('EXPIRE', history, KEEP_FOR)
return duplicates
