--@include clock

-- The time in epoch milliseconds, as text.
local function now_ms()
  local time = clock()
  return time[1] .. ('00000' .. time[2]):sub(-6, -4)
end
