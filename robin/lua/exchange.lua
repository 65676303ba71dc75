-- Acknowledge finished jobs, and move the next ones into a process's in-flight hash.
-- Arguments: identity, slot prefix, first slot number, most jobs, most bytes, number of steps,
--   then each step's lane and most jobs ('' for what the step before left of its own), then the fields to acknowledge
-- Result: {0} if the process is not registered. Otherwise {1, the last cancellation's stamp, haul...}, where a haul is
--   {its lane's first step, jobs left in the lane (-1 if its key is not a list), lists of jobs}, in slot order.
local identity, prefix = ARGV[1], ARGV[2]
local number, wanted, bytes_left, steps = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
--@include server
--@include count
--@include on_enter
--@include on_leave
--@include types
local inflight = key.inflight .. identity
local CHUNK = 100 -- a job's size shows only once it is taken, so this bounds how far past the byte limit we look

expect(inflight, 'hash')
local registered = steps == 0 or redis.call('HEXISTS', key.holders, identity) == 1

local shares, by_lane, spare = {}, {}, 0
for step = 1, registered and steps or 0 do
  if wanted == 0 then break end
  local lane, most = ARGV[5 + 2 * step], tonumber(ARGV[6 + 2 * step]) or spare
  local share = by_lane[lane]
  if not share then
    local paused = redis.pcall('SISMEMBER', key.paused, (select(2, parse_lane(lane)))) == 1
    local length = paused and 0 or redis.pcall('LLEN', list_of(lane))
    share = {step = step, lane = lane, length = type(length) == 'number' and length or -1, count = 0, behind = 0}
    share.list = share.length > 0 and first_part(list_of(lane)) or list_of(lane)
    if share.list ~= list_of(lane) then share.length, share.behind = redis.call('LLEN', share.list), length end
    by_lane[lane], shares[#shares + 1] = share, share
  end
  local more = math.max(0, math.min(most, wanted, share.length - share.count))
  share.count, wanted, spare = share.count + more, wanted - more, most - more
end

-- Lua formats a number slowly enough to be a fifth of a job's cost here. So slot numbers, which start at 100, are
-- put together from their hundreds and their last two digits.
local DIGITS = {[0] = '0', '1', '2', '3', '4', '5', '6', '7', '8', '9'}
local hundreds, rest = math.floor(number / 100), number % 100
local head, entries = prefix .. hundreds, {}

local result = {registered and 1 or 0, steps > 0 and redis.call('GET', key.cancelled_at) or ''}
for _, share in ipairs(shares) do
  local list, tails, chunks, taken = share.list, {}, {}, 0
  while taken < share.count and bytes_left > 0 do
    local chunk, kept = on_leave.lane(list, math.min(CHUNK, share.count - taken)), 0
    for i = 1, #chunk do
      local job, tail = chunk[i], tails[rest]
      if not tail then
        tail = DIGITS[(rest - rest % 10) / 10] .. DIGITS[rest % 10] .. ':' .. share.lane
        tails[rest] = tail
      end
      entries[2 * i - 1], entries[2 * i] = head .. tail, job
      kept, rest, bytes_left = i, rest + 1, bytes_left - #job
      if rest == 100 then
        hundreds, rest = hundreds + 1, 0
        head = prefix .. hundreds
      end
      if bytes_left <= 0 then break end
    end
    on_enter.flight(inflight, entries, 2 * kept)
    if kept < #chunk then
      on_enter.front(share.lane, {unpack(chunk, kept + 1)})
      chunk = {unpack(chunk, 1, kept)}
    end
    chunks[#chunks + 1], taken = chunk, taken + kept
  end
  result[#result + 1] = {share.step, share.length + share.behind - taken, chunks}
end

count(key.processed, on_leave.flight(inflight, ARGV, 7 + 2 * steps))
return result
