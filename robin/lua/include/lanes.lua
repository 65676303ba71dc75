-- A lane is one of a queue's lists: '<priority>:<queue>' for its jobs, and 's<priority>:<queue>' for its suspects.
-- The part before the colon is its tag. An in-flight field is '<capsule>.<number>:<lane>'.

-- Returns the lane's tag and queue.
local function parse_lane(lane)
  return string.match(lane, '^([^:]*):(.*)$')
end

local function list_of(lane)
  return string.sub(lane, 1, 2) == '0:' and key.queue .. string.sub(lane, 3) or key.lane .. lane
end

-- The lane that a decoded job belongs in, or nil if it names no usable queue.
local function lane_for(fields)
  local queue, priority = fields.queue or 'default', fields.priority
  if type(priority) ~= 'number' or priority % 1 ~= 0 or math.abs(priority) > 100 then priority = 0 end
  return type(queue) == 'string' and string.format('%d:', priority) .. queue or nil
end

-- Every lane that the queue may have jobs in. The index holds '<queue> <tag>' for all but priority 0's.
local function lanes_in(queue)
  local lanes = {'0:' .. queue}
  for _, member in ipairs(redis.call('ZRANGEBYLEX', key.lanes, '[' .. queue .. ' ', '(' .. queue .. '!')) do
    local tag = string.match(member, '^%S+$', #queue + 2) or ''
    if #queue + 1 + #tag == #member then lanes[#lanes + 1] = tag .. ':' .. queue end
  end
  return lanes
end

-- Returns the field's slot, number and lane.
local function parse_field(field)
  local slot, number, lane = string.match(field, '^(%d+%.(%d+)):(.*)$')
  return slot, tonumber(number), lane
end
