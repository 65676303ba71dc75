-- Redis's clock as {seconds, microseconds}, the same throughout one script. Nothing else reads the time.
local reading
local function clock()
  reading = reading or redis.call('TIME')
  return reading
end
