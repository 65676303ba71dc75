-- Move the next jobs from their lanes into a process's in-flight hash, and acknowledge jobs that have succeeded.
-- Arguments: identity, '<capsule>.', the first number for in-flight ids, max jobs, max bytes, the number of steps,
--   then for each step of the plan a lane, its max jobs ('' for what the previous step did not use of its own) and
--   its pop size (see include/fetching.lua), then the in-flight ids to acknowledge
-- Result: {1 if the process is registered (nothing is fetched otherwise), the last cancellation's stamp, lane...},
--   where a lane is {its first step, jobs remaining (-1 if its key is not a list), its next pop size, lists of jobs},
--   in order of id. The first number is 2 if nothing was fetched because this store needs fetch_screened.lua.
--@include allow_oom
--@include counters
--@include fetching
--@include front_list
--@include key_types
--@include lanes
--@include push_front
--@include slices

local identity, prefix = ARGV[1], ARGV[2]
local number, wanted, bytes_left, steps = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local inflight = key.inflight .. identity

expect_type(inflight, 'hash')
local registered = steps == 0 or redis.call('HEXISTS', key.registrations, identity) == 1
local flags = steps > 0 and redis.call('MGET', key.cancelled_at, key.screened) or {}
if flags[2] then wanted = 0 end

-- Decide how many jobs to take from each lane: its quota.
local quotas, by_lane, unused = {}, {}, 0
for step = 1, registered and steps or 0 do
  if wanted == 0 then break end
  local lane, limit = ARGV[4 + 3 * step], tonumber(ARGV[5 + 3 * step]) or unused
  local quota = by_lane[lane]
  if not quota then
    local paused = redis.pcall('SISMEMBER', key.paused, (select(2, parse_lane(lane)))) == 1
    local length = paused and 0 or redis.pcall('LLEN', lane_key(lane))
    quota = {
      step = step, lane = lane, length = type(length) == 'number' and length or -1, count = 0, back_list_length = 0,
    }
    quota.list = quota.length > 0 and front_list(lane_key(lane)) or lane_key(lane)
    -- Of a lane that is split over two lists, only the front one is read. `back_list_length` is the other's length.
    if quota.list ~= lane_key(lane) then
      quota.length, quota.back_list_length = redis.call('LLEN', quota.list), length
    end
    by_lane[lane], quotas[#quotas + 1] = quota, quota
  end
  local more = math.max(0, math.min(limit, wanted, quota.length - quota.count))
  quota.count, wanted, unused = quota.count + more, wanted - more, limit - more
end

local add_inflight = inflight_adder(inflight, prefix, number)
local result = {flags[2] and 2 or registered and 1 or 0, flags[1] or ''}
for _, quota in ipairs(quotas) do
  local chunks, taken, pop_size = {}, 0, tonumber(ARGV[6 + 3 * quota.step])
  while taken < quota.count and bytes_left > 0 do
    local chunk, bytes_before = redis.call('RPOP', quota.list, math.min(pop_size, quota.count - taken)), bytes_left
    for i = 1, #chunk do
      if bytes_left <= 0 then
        push_front(quota.lane, {unpack(chunk, i)})
        chunk = {unpack(chunk, 1, i - 1)}
        break
      end
      bytes_left = bytes_left - #chunk[i]
    end
    add_inflight(quota.lane, chunk)
    chunks[#chunks + 1], taken = chunk, taken + #chunk
    pop_size = next_pop_size(pop_size, #chunk, bytes_before, bytes_left)
  end
  result[#result + 1] = {quota.step, quota.length + quota.back_list_length - taken, pop_size, chunks}
end

add_to_counter(key.processed, call_in_slices('HDEL', inflight, ARGV, 7 + 3 * steps))
return result
