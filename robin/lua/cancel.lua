-- Mark jobs as cancelled, other than those whose ending is already on record.
-- Arguments: seconds to keep the record, then the jids
-- Result: 1
-- Each mark's score is its own microsecond, so that a server can ask for those after the last that it has.
--@include server
--@include endings

local stamp = math.max(math.floor(now() * 1e6), tonumber(redis.call('GET', key.cancelled_at)) or 0)
for at = 2, #ARGV do
  if redis.call('EXISTS', key.ending .. ARGV[at]) == 0 then
    stamp = stamp + 1
    redis.call('ZADD', key.cancelled, string.format('%.0f', stamp), ARGV[at])
    keep_ending(ARGV[at], ARGV[1], '{"status":"cancelled"}')
  end
end
redis.call('SET', key.cancelled_at, string.format('%.0f', stamp))
return 1
