-- Run a command on list[first..last], a slice at a time, since `unpack` fails near 8,000 values.
-- Returns the sum of the replies.
local function sliced(command, name, list, first, last)
  first, last = first or 1, last or #list
  if first == last then return redis.call(command, name, list[first]) end
  local sum = 0
  for from = first, last, 1000 do
    sum = sum + redis.call(command, name, unpack(list, from, math.min(from + 999, last)))
  end
  return sum
end
