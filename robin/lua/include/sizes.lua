--@include jobs
--@include lanes
--@include sifting
--@include types

-- {name, 1 if it is paused, its oldest job's enqueued_at or '', {tag, length} for each lane that holds jobs}
local function describe_queue(name)
  local lengths, oldest = {}, nil
  for _, lane in ipairs(lanes_in(name)) do
    local list = list_of(lane)
    local length = fits(list, 'list') and lane_length(list) or 0
    local fields = length > 0 and decode(redis.call('LINDEX', first_part(list), -1))
    local stamp = fields and tonumber(fields.enqueued_at)
    -- cjson can't tell an integer of milliseconds from a float of seconds, but their sizes can.
    if stamp and stamp > 1e11 then stamp = stamp / 1000 end
    if stamp and (not oldest or stamp < oldest) then oldest = stamp end
    if length > 0 then lengths[#lengths + 1] = {(parse_lane(lane)), length} end
  end
  return {name, redis.call('SISMEMBER', key.paused, name), oldest and as_seconds(oldest) or '', lengths}
end
