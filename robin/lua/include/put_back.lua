--@include on_enter
--@include types

-- Return jobs to the front of their lanes, in the order in which they were fetched. Each entry has a slot `number`,
-- a `lane` and a `job`. A job whose lane's key is no longer a list is added to `dead` instead.
local function put_back(entries, dead)
  table.sort(entries, function(a, b) return a.number < b.number end)
  local lanes, by_lane = {}, {}
  for _, entry in ipairs(entries) do
    if not by_lane[entry.lane] then
      lanes[#lanes + 1] = entry.lane
      by_lane[entry.lane] = fits(list_of(entry.lane), 'list') and {} or dead
    end
    table.insert(by_lane[entry.lane], entry.job)
  end
  for _, lane in ipairs(lanes) do
    if by_lane[lane] ~= dead then on_enter.front(lane, by_lane[lane]) end
  end
end
