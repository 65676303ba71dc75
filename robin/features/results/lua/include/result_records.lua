-- A job's *result record* says how it finished. Its *metadata* is a hash of entries that integrations keep about it,
-- each of the form '<time> <JSON>'. Both are found by its jid. Once there is a record, they expire together.
--@include time

local function write_record(jid, seconds, record)
  local ttl = as_ttl(seconds)
  redis.call('SET', key.result .. jid, record, 'PX', ttl)
  redis.call('PEXPIRE', key.metadata .. jid, ttl)
end

-- Until the job has a record, its metadata is kept for `seconds`, or by default for 30 days after `time`.
local function write_metadata(jid, name, time, json, seconds)
  redis.call('HSET', key.metadata .. jid, name, as_seconds(time) .. ' ' .. json)
  local record_ttl = redis.call('PTTL', key.result .. jid)
  seconds = record_ttl > 0 and record_ttl / 1000 or seconds or time - now() + 30 * 86400
  redis.call('PEXPIRE', key.metadata .. jid, as_ttl(seconds))
end
