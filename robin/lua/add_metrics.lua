-- Add records to the metrics of a minute, its hour and its day. A full Redis refuses this, to keep its memory for jobs.
-- Arguments: for each of the three periods its name and when it expires, then for each record its name and JSON
-- Result: 1
--@include time

-- Once a period has this many names, further records are added together under the name '*'. The limit is higher for
-- a job's record, so that thousands of queues can't leave the jobs with no names.
local MAX_NAMES, MAX_NAMES_FOR_JOB = 2000, 3000

local COMBINE = {_min = math.min, _max = math.max}

local function merge(old, new)
  for name, value in pairs(new) do
    local combine = COMBINE[string.sub(name, -4)]
    old[name] = old[name] and combine and combine(old[name], value) or (old[name] or 0) + value
  end
  return old
end

local records, names = {}, {}
for at = 7, #ARGV, 2 do names[#names + 1], records[#records + 1] = ARGV[at], cjson.decode(ARGV[at + 1]) end

for period = 1, 5, 2 do
  local hash = key.metrics .. ARGV[period]
  local size, writes, others = redis.call('HLEN', hash), {}, {}
  for i, old in ipairs(redis.call('HMGET', hash, unpack(names))) do
    local prefix = string.sub(names[i], 1, 2)
    if old or size < (prefix == 'j:' and MAX_NAMES_FOR_JOB or MAX_NAMES) then
      if not old then size = size + 1 end
      writes[#writes + 1] = names[i]
      writes[#writes + 1] = old and cjson.encode(merge(cjson.decode(old), records[i])) or ARGV[6 + 2 * i]
    else
      local name = prefix .. '*'
      others[name] = merge(others[name] or {}, records[i])
    end
  end
  if #writes > 0 then redis.call('HSET', hash, unpack(writes)) end
  for name, record in pairs(others) do
    redis.call('HSET', hash, name, cjson.encode(merge(cjson.decode(redis.call('HGET', hash, name) or '{}'), record)))
  end
  redis.call('PEXPIRE', hash, as_ttl(ARGV[period + 1] - now()))
end
return 1
