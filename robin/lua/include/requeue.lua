-- Returning in-flight jobs to their queues.
--@include enqueue_front
--@include key_types
--@include lanes

-- An in-flight id is '<capsule>.<number>:<lane>'. Returns its slot (the part before the colon), number and lane.
local function parse_inflight_id(inflight_id)
  local slot, number, lane = string.match(inflight_id, '^(%d+%.(%d+)):(.*)$')
  return slot, tonumber(number), lane
end

-- Return jobs to the front of their lanes, in the order in which they were fetched. Each entry has a `number`, a `lane`
-- and a `job`. If a lane's key is no longer a list, its jobs are appended to the table `dead` instead.
local function requeue(entries, dead)
  table.sort(entries, function(a, b) return a.number < b.number end)
  local lanes, by_lane = {}, {}
  for _, entry in ipairs(entries) do
    if not by_lane[entry.lane] then
      lanes[#lanes + 1] = entry.lane
      by_lane[entry.lane] = has_type(lane_key(entry.lane), 'list') and {} or dead
    end
    table.insert(by_lane[entry.lane], entry.job)
  end
  for _, lane in ipairs(lanes) do
    if by_lane[lane] ~= dead then enqueue_front(lane, by_lane[lane]) end
  end
end
