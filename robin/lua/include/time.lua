--@include now

-- In epoch seconds.
local function now()
  return clock()[1] + clock()[2] / 1e6
end

-- In epoch milliseconds, as text.
local function now_ms()
  local time = clock()
  return time[1] .. ('00000' .. time[2]):sub(-6, -4)
end

-- Lua's own conversion keeps 14 digits, which would round a time.
local function as_seconds(time)
  return string.format('%.6f', time)
end

-- As PX and PEXPIRE take it.
local function as_ttl(seconds)
  return string.format('%.0f', math.max(1, math.ceil(seconds * 1000)))
end
