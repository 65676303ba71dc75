--@include now

-- Lua's own conversion keeps 14 digits, which would round a time.
local function as_seconds(time)
  return string.format('%.6f', time)
end

local function now_ms()
  return string.format('%.0f', math.floor(now() * 1000))
end
