-- Every lane in which the queue may have jobs: priority 0's, and those that `register_lane` has indexed.
local function lanes_of_queue(queue)
  local lanes = {'0:' .. queue}
  for _, member in ipairs(redis.call('ZRANGEBYLEX', key.lanes, '[' .. queue .. ' ', '(' .. queue .. '!')) do
    local tag = string.match(member, '^%S+$', #queue + 2) or ''
    if #queue + 1 + #tag == #member then lanes[#lanes + 1] = tag .. ':' .. queue end
  end
  return lanes
end
