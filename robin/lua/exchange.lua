-- Acknowledge finished jobs, and move the next ones into a process's in-flight hash.
-- Arguments: identity, slot prefix, first slot number, most jobs, most bytes, number of steps,
--   then each step's lane and most jobs, then the fields to acknowledge
-- Result: {0} if the process is not registered. Otherwise {1, haul...}, where a haul is
--   {its lane's first step, jobs left in the lane (-1 if its key is not a list), jobs}, in slot order.
local identity, prefix = ARGV[1], ARGV[2]
local number, wanted, bytes_left, steps = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
--@include server
--@include count
--@include on_enter
--@include on_leave
--@include types
local inflight = key.inflight .. identity
local CHUNK = 50 -- a job's size shows only once it is taken, so this bounds how far past the byte limit we look

expect(inflight, 'hash')
local registered = steps == 0 or redis.call('HEXISTS', key.holders, identity) == 1

local shares, by_lane = {}, {}
for step = 1, registered and steps or 0 do
  if wanted == 0 then break end
  local lane, most = ARGV[5 + 2 * step], tonumber(ARGV[6 + 2 * step])
  local share = by_lane[lane]
  if not share then
    local length = redis.pcall('LLEN', list_of(lane))
    share = {step = step, lane = lane, length = type(length) == 'number' and length or -1, count = 0}
    by_lane[lane], shares[#shares + 1] = share, share
  end
  local more = math.max(0, math.min(most, wanted, share.length - share.count))
  share.count, wanted = share.count + more, wanted - more
end

count(key.processed, on_leave.flight(inflight, ARGV, 7 + 2 * steps))

local result = {registered and 1 or 0}
for _, share in ipairs(shares) do
  local list, suffix, jobs, taken = list_of(share.lane), ':' .. share.lane, {}, 0
  while taken < share.count and bytes_left > 0 do
    local chunk, entries, kept = on_leave.lane(list, math.min(CHUNK, share.count - taken)), {}, 0
    while kept < #chunk and bytes_left > 0 do
      kept = kept + 1
      local job = chunk[kept]
      entries[2 * kept - 1], entries[2 * kept] = prefix .. number .. suffix, job
      jobs[taken + kept] = job
      number, bytes_left = number + 1, bytes_left - #job
    end
    on_enter.flight(inflight, entries)
    if kept < #chunk then on_enter.front(share.lane, {unpack(chunk, kept + 1)}) end
    taken = taken + kept
  end
  result[#result + 1] = {share.step, share.length - taken, jobs}
end
return result
