-- Pause or resume a cron entry. The ticks of a pause are not caught up.
-- Arguments: its name, 1 to pause or 0 to resume
-- Result: 1
local name = ARGV[1]
--@include server
--@include time

if ARGV[2] == '1' then
  redis.call('SADD', key.cron_paused, name)
elseif redis.call('SREM', key.cron_paused, name) == 1 then
  redis.call('HSET', key.cron_ticks, name, as_seconds(now()))
end
return 1
