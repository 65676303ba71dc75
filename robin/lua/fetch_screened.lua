-- fetch_and_ack.lua, for a store in which a feature has set `key.screened`. It has the same arguments and result.
-- Guarded jobs pass through the hook `jobs_taken`, which may hold some back, and may refill the lane. So a lane's
-- length does not say how many jobs it will give, and each step takes its jobs before the next is considered.
--@include allow_oom
--@include counters
--@include fetching
--@include front_list
--@include hooks
--@include key_types
--@include lanes
--@include push_front
--@include slices
--@include split_lanes

local identity, prefix = ARGV[1], ARGV[2]
local number, wanted, bytes_left, steps = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local inflight, find = key.inflight .. identity, string.find
local refusals_left = 1000 -- so that a lane of jobs that must all wait does not block Redis for long

local function screen(lane, jobs, room)
  for i = 1, #jobs do
    if find(jobs[i], 'guarded":', 1, true) then
      return run_hooks('jobs_taken', '', {}, lane, {jobs = jobs, room = room}) or jobs
    end
  end
  return jobs
end

-- Take up to `count` more jobs from a lane, and return how many it gave.
local function take(source, count)
  local jobs, list = source.jobs, lane_key(source.lane)
  local before = #jobs
  while #jobs - before < count and bytes_left > 0 and refusals_left > 0 do
    local asked = math.min(source.pop_size, count - (#jobs - before))
    local popped = redis.call('RPOP', front_list(list), asked)
    if not popped then break end
    local allowed, bytes_before, length = screen(source.lane, popped, asked - #popped), bytes_left, #jobs
    for i = 1, #allowed do
      if bytes_left <= 0 then
        push_front(source.lane, {unpack(allowed, i)})
        break
      end
      jobs[length + i], bytes_left = allowed[i], bytes_left - #allowed[i]
    end
    if #allowed < #popped then
      refusals_left, bytes_left = refusals_left - (#popped - #allowed), bytes_left - #popped[1] * (#popped - #allowed)
    end
    source.pop_size = next_pop_size(source.pop_size, math.max(#popped, #jobs - length), bytes_before, bytes_left)
  end
  return #jobs - before
end

expect_type(inflight, 'hash')
local registered = steps == 0 or redis.call('HEXISTS', key.registrations, identity) == 1

local sources, by_lane, unused = {}, {}, 0
for step = 1, registered and steps or 0 do
  if wanted == 0 then break end
  local lane, limit = ARGV[4 + 3 * step], tonumber(ARGV[5 + 3 * step]) or unused
  local source = by_lane[lane]
  if not source then
    local paused = redis.pcall('SISMEMBER', key.paused, (select(2, parse_lane(lane)))) == 1
    local length = paused and 0 or redis.pcall('LLEN', lane_key(lane))
    source = {
      step = step, lane = lane, jobs = {}, pop_size = tonumber(ARGV[6 + 3 * step]),
      length = type(length) == 'number' and length or -1,
    }
    by_lane[lane], sources[#sources + 1] = source, source
  end
  local taken = source.length > 0 and take(source, math.min(limit, wanted)) or 0
  wanted, unused = wanted - taken, limit - taken
end

local add_inflight = inflight_adder(inflight, prefix, number)
local result = {registered and 1 or 0, steps > 0 and redis.call('GET', key.cancelled_at) or ''}
for _, source in ipairs(sources) do
  add_inflight(source.lane, source.jobs)
  local remaining = source.length > 0 and lane_length(lane_key(source.lane)) or source.length
  result[#result + 1] = {source.step, remaining, source.pop_size, {source.jobs}}
end

add_to_counter(key.processed, call_in_slices('HDEL', inflight, ARGV, 7 + 3 * steps))
return result
