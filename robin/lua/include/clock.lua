-- Redis's clock as {seconds, microseconds}. It is read once, so the whole script sees the same time.
-- Nothing else calls TIME, which lets tests replace this file to control the clock.
local clock_reading
local function clock()
  clock_reading = clock_reading or redis.call('TIME')
  return clock_reading
end
