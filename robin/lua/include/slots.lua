-- A concurrent limiter. `uses` holds each slot, '<token>.<n>', scored by its deadline. `line` lists those who wait, as
-- '<token> <slots wanted> <deadline>'. Free slots are set aside for the first in line, who is told through its turn's
-- key. So a release wakes one waiter, and a newcomer can't push in.
--@include limiter
local SET_ASIDE_FOR = 2e6 -- in case that waiter has died

local function hold(token, count, deadline)
  for n = 1, count do redis.call('ZADD', uses, whole(deadline), token .. '.' .. n) end
end

local function free_slots()
  return limit - redis.call('ZCARD', uses)
end

local function serve_line()
  redis.call('ZREMRANGEBYSCORE', uses, '-inf', whole(moment))
  for first in function() return redis.call('LINDEX', line, 0) or nil end do
    local token, count, deadline = string.match(first, '^(%x+) (%d+) (%d+)$')
    if tonumber(deadline) > moment then
      if tonumber(count) > free_slots() then return end
      hold(token, count, moment + SET_ASIDE_FOR)
      redis.call('SET', key.limiter_turn .. token, 1, 'PX', SET_ASIDE_FOR / 1000)
    end
    redis.call('LPOP', line)
  end
end
