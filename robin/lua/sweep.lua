-- Forget those of some queues, and of their lanes, that are empty. A push makes one known again.
-- Arguments: for each queue, its name, and 1 if the name is to stay
-- Result: 1
--@include server
--@include lanes

for at = 1, #ARGV, 2 do
  local name, stays = ARGV[at], ARGV[at + 1] == '1'
  for _, lane in ipairs(lanes_in(name)) do
    if redis.call('EXISTS', list_of(lane)) == 1 then
      stays = true
    else
      redis.call('ZREM', key.lanes, name .. ' ' .. parse_lane(lane))
    end
  end
  if not stays then redis.call('SREM', key.queues, name) end
end
return 1
