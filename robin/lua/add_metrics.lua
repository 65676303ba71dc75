-- Add records to the metrics of a minute, its hour and its day. A full Redis refuses this, to keep its memory for jobs.
-- Arguments: for each of the three periods its name and when it expires, then for each record its name and JSON
-- Result: 1
--@include time

local MAX_NAMES = 2000 -- in one period; further records are added together under the name '*'

local function merged(old, new)
  for name, value in pairs(new) do
    local combine = string.find(name, '_min$') and math.min or string.find(name, '_max$') and math.max
    old[name] = old[name] and combine and combine(old[name], value) or (old[name] or 0) + value
  end
  return cjson.encode(old)
end

for period = 1, 5, 2 do
  local hash = key.metrics .. ARGV[period]
  for at = 7, #ARGV, 2 do
    local name = ARGV[at]
    local old = redis.call('HGET', hash, name)
    if not old and redis.call('HLEN', hash) >= MAX_NAMES then
      name = string.sub(name, 1, 2) .. '*'
      old = redis.call('HGET', hash, name)
    end
    redis.call('HSET', hash, name, old and merged(cjson.decode(old), cjson.decode(ARGV[at + 1])) or ARGV[at + 1])
  end
  redis.call('PEXPIRE', hash, as_ttl(ARGV[period + 1] - now()))
end
return 1
