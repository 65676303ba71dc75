-- Run `command name values[first..last]`, 1,000 values at a time, because `unpack` fails near 8,000.
-- The range defaults to all the values. Returns the sum of the replies.
local function call_in_slices(command, name, values, first, last)
  first, last = first or 1, last or #values
  if first == last then return redis.call(command, name, values[first]) end
  local sum = 0
  for from = first, last, 1000 do
    sum = sum + redis.call(command, name, unpack(values, from, math.min(from + 999, last)))
  end
  return sum
end
