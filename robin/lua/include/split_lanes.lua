-- Reading and repairing a lane that may be split over two lists, as front_list.lua describes. `list` is the lane's key.

local function lane_length(list)
  return redis.call('LLEN', key.filtered .. list) + redis.call('LLEN', list)
end

-- The lane's jobs from position `first` to `last`, counted from 0 in the order in which they will run.
local function lane_jobs(list, first, last)
  local jobs, front_length = {}, redis.call('LLEN', key.filtered .. list)
  local function read(part, from, to)
    local found = from <= to and redis.call('LRANGE', part, -1 - to, -1 - from) or {}
    for i = #found, 1, -1 do jobs[#jobs + 1] = found[i] end
  end
  read(key.filtered .. list, first, math.min(last, front_length - 1))
  read(list, math.max(first - front_length, 0), last - front_length)
  return jobs
end

-- Workers watch only the lane's own key. So when that list is empty, the filtered list must take its name.
-- Returns whether it was empty.
local function rejoin_if_empty(list)
  if redis.call('EXISTS', list) == 1 then return false end
  if redis.call('EXISTS', key.filtered .. list) == 1 then redis.call('RENAME', key.filtered .. list, list) end
  return true
end
