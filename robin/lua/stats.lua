-- Read the store's totals, at a cost that does not grow with the number of jobs.
-- Arguments: none
-- Result: {Redis's time, processed, failed, scheduled, retries, dead, queues, processes}, where
--   a queue is {name, size, its oldest job's enqueued_at or ''}, and a process is {info, busy, 1 if quiet}
--@include jobs
--@include types

local queues = {}
for _, name in ipairs(redis.call('SMEMBERS', key.queues)) do
  local size, oldest = 0, nil
  for _, list in ipairs({key.queue .. name, key.suspects .. name}) do
    local length = fits(list, 'list') and redis.call('LLEN', list) or 0
    local fields = length > 0 and decode(redis.call('LINDEX', list, -1))
    local stamp = fields and tonumber(fields.enqueued_at)
    -- cjson can't tell an integer of milliseconds from a float of seconds, but their sizes can.
    if stamp and stamp > 1e11 then stamp = stamp / 1000 end
    if stamp and (not oldest or stamp < oldest) then oldest = stamp end
    size = size + length
  end
  queues[#queues + 1] = {name, size, oldest and as_seconds(oldest) or ''}
end

local processes = {}
for _, identity in ipairs(redis.call('SMEMBERS', key.processes)) do
  local record = redis.call('HMGET', key.process .. identity, 'info', 'busy', 'quiet')
  if record[1] then
    processes[#processes + 1] = {record[1], tonumber(record[2]) or 0, record[3] == 'true' and 1 or 0}
  end
end

return {
  as_seconds(now()),
  tonumber(redis.call('GET', key.processed)) or 0,
  tonumber(redis.call('GET', key.failed)) or 0,
  redis.call('ZCARD', key.schedule),
  redis.call('ZCARD', key.retry),
  redis.call('ZCARD', key.dead),
  queues,
  processes,
}
