--@include time

-- The UTC date, as YYYY-MM-DD. Redis's Lua has no date functions. Years start in March here, to put the leap day last.
local function today()
  local floor = math.floor
  local days = floor(now() / 86400) + 719468 -- since 1 March of the year 0
  local centuries = floor((4 * days + 3) / 146097)
  days = days - floor(146097 * centuries / 4)
  local years = floor((4 * days + 3) / 1461)
  days = days - floor(1461 * years / 4)
  local months = floor((5 * days + 2) / 153)
  local day = days - floor((153 * months + 2) / 5) + 1
  return string.format('%04d-%02d-%02d', 100 * centuries + years + floor(months / 10), (months + 2) % 12 + 1, day)
end

-- Add to a counter, and to its count for today, which is kept for five years.
-- Errors are ignored, so that a broken counter can't stop jobs from moving.
local function add_to_counter(counter, amount)
  if amount == 0 then return end
  local daily = counter .. ':' .. today()
  redis.pcall('INCRBY', counter, amount)
  if redis.pcall('INCRBY', daily, amount) == amount then redis.call('EXPIRE', daily, 5 * 366 * 86400) end
end
