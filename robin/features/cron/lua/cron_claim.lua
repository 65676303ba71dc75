-- Claim a cron entry's tick and push its job, in one step.
-- Arguments: the entry's name, the tick ('' for a manual run), the job's jid ('' if a middleware stopped the push),
--   then the parts of the push, as push_parts.lua describes them
-- Result: as `store_parts` returns it, or 0 if the tick is already claimed or in the future, or the entry is paused
--@include allow_oom
--@include cron_entries
--@include key_types
--@include push_parts
--@include time

local name, tick, jid = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local history, MAX_RUNS, KEEP_FOR = key.cron_history .. name, 100, 400 * 86400

if tick and (tick <= last_tick(name) or tick > now() or redis.call('SISMEMBER', key.cron_paused, name) == 1) then
  return 0
end
expect_type(history, 'list')
local parts = read_parts(4)
check_parts(parts)
if tick then redis.call('HSET', key.cron_ticks, name, ARGV[2]) end
local rejected = store_parts(parts)
for at = 1, #rejected, 2 do
  if rejected[at] == jid then jid = '' end
end
redis.call('LPUSH', history, as_seconds(now()) .. ' ' .. ARGV[2] .. ' ' .. jid)
redis.call('LTRIM', history, 0, MAX_RUNS - 1)
redis.call('EXPIRE', history, KEEP_FOR)
return rejected
