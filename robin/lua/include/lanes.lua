-- A lane is one of a queue's lists: '0:<queue>' for its jobs, and 's:<queue>' for its suspects.
-- An in-flight field is '<capsule>.<number>:<lane>'.
local function queue_of(lane)
  return string.match(lane, '^[^:]*:(.*)$')
end

local function list_of(lane)
  return (string.sub(lane, 1, 2) == 's:' and key.suspects or key.queue) .. queue_of(lane)
end

-- Returns the field's slot, number and lane.
local function parse_field(field)
  local slot, number, lane = string.match(field, '^(%d+%.(%d+)):(.*)$')
  return slot, tonumber(number), lane
end
