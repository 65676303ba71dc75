--@include clock

-- The time in epoch seconds.
local function now()
  return clock()[1] + clock()[2] / 1e6
end

-- Seconds as text, to the microsecond. Lua's own conversion keeps only 14 digits, which would round a time.
local function as_seconds(time)
  return string.format('%.6f', time)
end

-- Seconds as the whole, positive number of milliseconds that PX and PEXPIRE need.
local function as_ttl(seconds)
  return string.format('%.0f', math.max(1, math.ceil(seconds * 1000)))
end
