-- Run a command on list[first..last], a slice at a time, since `unpack` fails near 8,000 values.
-- Returns the sum of the replies.
local function sliced(command, name, list, first, last)
  local sum = 0
  last = last or #list
  for from = first or 1, last, 1000 do
    sum = sum + redis.call(command, name, unpack(list, from, math.min(from + 999, last)))
  end
  return sum
end
