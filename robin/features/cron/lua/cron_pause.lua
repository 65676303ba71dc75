-- Pause or resume a cron entry. Ticks that pass during a pause never fire.
-- Arguments: its name, 1 to pause or 0 to resume
-- Result: 1
--@include allow_oom
--@include time

local name = ARGV[1]

if ARGV[2] == '1' then
  redis.call('SADD', key.cron_paused, name)
elseif redis.call('SREM', key.cron_paused, name) == 1 then
  redis.call('HSET', key.cron_ticks, name, as_seconds(now()))
end
return 1
