--@include time

-- With the setting `jid_index`, record the job's queue under its jid, so that a search for it knows where to begin.
local function index_jid(fields)
  local seconds = tonumber(fields.indexed)
  if seconds and seconds < 2 ^ 32 and type(fields.jid) == 'string' and type(fields.queue) == 'string' then
    redis.call('SET', key.jid_index .. fields.jid, fields.queue, 'PX', as_ttl(seconds))
  end
end
