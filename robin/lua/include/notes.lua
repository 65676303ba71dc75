-- A note is a hash about one job, which can be read by its jid alone. Each value is '<time> <JSON>'.
--@include time

-- It lasts for `seconds` or 30 days after its last entry, or once the job has ended, for as long as the record of that does.
local function write_note(jid, name, time, json, seconds)
  redis.call('HSET', key.note .. jid, name, as_seconds(time) .. ' ' .. json)
  local ending = redis.call('PTTL', key.ending .. jid)
  redis.call('PEXPIRE', key.note .. jid, as_ttl(ending > 0 and ending / 1000 or seconds or time - now() + 30 * 86400))
end
