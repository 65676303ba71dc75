-- The records from which a handle learns how its job ended.
--@include jobs

local function keep_ending(jid, seconds, record)
  redis.call('SET', key.ending .. jid, record, 'PX', as_ttl(seconds))
  redis.call('PEXPIRE', key.note .. jid, as_ttl(seconds))
end

-- The decoded job, if it asks for its ending to be kept.
local function awaited(job)
  local fields = decode_with(job, 'keep_result')
  local seconds = fields and type(fields.jid) == 'string' and fields.keep_result
  return type(seconds) == 'number' and seconds > 0 and seconds < 2 ^ 32 and fields or nil
end

-- Record that a job ended with no result: for `cause`, which has an error's class and message, or its last failure.
local function ended(job, status, cause)
  local fields = awaited(job)
  if not fields then return end
  local class, message = (cause or fields).error_class, (cause or fields).error_message
  local record = {status = status}
  if type(class) == 'string' and type(message) == 'string' then
    record.error_class, record.error_message = class, message
  end
  keep_ending(fields.jid, fields.keep_result, cjson.encode(record))
end
