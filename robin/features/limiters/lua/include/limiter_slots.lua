-- A concurrent limiter. `uses` holds each slot, '<token>.<n>', scored by its deadline. `waiters` is a FIFO list of
-- '<token> <slots wanted> <deadline>'. Free slots are reserved for the first waiter, which watches its own
-- `limiter_turn` key to learn of that. So a release wakes only one waiter, and a newcomer can't overtake it.
--@include limiter_state

local RESERVED_FOR = 2e6 -- microseconds; it is short in case that waiter has died

local function take_slots(token, count, deadline)
  for n = 1, count do redis.call('ZADD', uses, as_integer(deadline), token .. '.' .. n) end
end

local function free_slots()
  return limit - redis.call('ZCARD', uses)
end

-- Free the slots that are past their deadline, and reserve free slots for the first waiters.
local function serve_waiters()
  redis.call('ZREMRANGEBYSCORE', uses, '-inf', as_integer(now_us))
  for first in function() return redis.call('LINDEX', waiters, 0) or nil end do
    local token, count, deadline = string.match(first, '^(%x+) (%d+) (%d+)$')
    if tonumber(deadline) > now_us then
      if tonumber(count) > free_slots() then return end
      take_slots(token, count, now_us + RESERVED_FOR)
      redis.call('SET', key.limiter_turn .. token, 1, 'PX', RESERVED_FOR / 1000)
    end
    redis.call('LPOP', waiters)
  end
end
