-- Take slots of a concurrent limiter, or join its line, or leave it.
-- Arguments: id, limit, seconds to live, slots wanted, microseconds to wait, microseconds to hold them, token,
--   its place in line ('' at first), microseconds waited so far
-- Result: {1} if it has them, and otherwise {0, its place in line ('' if it is over the limit)}
local ttl, count, patience, hold_for = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local token, place, waited = ARGV[7], ARGV[8], tonumber(ARGV[9])
--@include server
--@include slots

serve_line()
local granted = redis.call('ZSCORE', uses, token .. '.1') or (free_slots() >= count and redis.call('LLEN', line) == 0)
if granted then
  hold(token, count, moment + hold_for)
  tally('granted', 1)
  if waited > 0 then
    tally('waited', 1)
    tally('wait_us', waited)
  end
elseif patience <= 0 then
  redis.call('LREM', line, 1, place)
  serve_line()
  tally('over_limit', 1)
  place = ''
else
  -- A waiter asks again every second, so those of a dead process all lapse soon, and don't each take a turn.
  local index = place ~= '' and redis.call('LPOS', line, place)
  place = token .. ' ' .. count .. ' ' .. whole(moment + math.min(patience, 3e6))
  if index then redis.call('LSET', line, index, place) else redis.call('RPUSH', line, place) end
end
redis.call('DEL', key.limiter_turn .. token)
redis.call('HSET', state, 'limit', ARGV[2])
keep(moment + math.max(hold_for, patience), ttl)
return granted and {1} or {0, place}
