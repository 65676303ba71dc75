-- Redis can't take many entries out of a list's middle in linear time. So `sift` pops them all, and keeps the others in
-- a second list, which in the end takes the first one's name. Until then the two are one lane, with the second in front.

-- The part from which the lane's next job comes.
local function first_part(list)
  return redis.call('EXISTS', key.sifted .. list) == 1 and key.sifted .. list or list
end

local function lane_length(list)
  return redis.call('LLEN', key.sifted .. list) + redis.call('LLEN', list)
end

-- Its jobs from `first` to `last`, counted from 0 in the order in which they will run.
local function lane_jobs(list, first, last)
  local jobs, ahead = {}, redis.call('LLEN', key.sifted .. list)
  local function read(part, from, to)
    local found = from <= to and redis.call('LRANGE', part, -1 - to, -1 - from) or {}
    for i = #found, 1, -1 do jobs[#jobs + 1] = found[i] end
  end
  read(key.sifted .. list, first, math.min(last, ahead - 1))
  read(list, math.max(first - ahead, 0), last - ahead)
  return jobs
end

-- Workers watch only the first list, so it must not be empty while the second has jobs. Returns whether it was.
local function rejoin(list)
  if redis.call('EXISTS', list) == 1 then return false end
  if redis.call('EXISTS', key.sifted .. list) == 1 then redis.call('RENAME', key.sifted .. list, list) end
  return true
end
