-- Read the store's totals, at a cost that does not grow with the number of jobs.
-- Arguments: none
-- Result: {Redis's time, processed, failed, scheduled, retries, dead, each queue as `describe_queue` returns it}
--@include dead_sets
--@include describe_queue
--@include time

local queues = {}
for _, name in ipairs(redis.call('SUNION', key.queues, key.paused)) do queues[#queues + 1] = describe_queue(name) end

local dead = redis.call('ZCARD', key.dead)
for _, name in ipairs(redis.call('HKEYS', key.dead_sets)) do
  if name ~= '' then dead = dead + redis.call('ZCARD', dead_set_key(name)) end
end

return {
  as_seconds(now()),
  tonumber(redis.call('GET', key.processed)) or 0,
  tonumber(redis.call('GET', key.failed)) or 0,
  redis.call('ZCARD', key.schedule),
  redis.call('ZCARD', key.retry),
  dead,
  queues,
}
