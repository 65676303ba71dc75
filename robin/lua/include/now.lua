-- Redis's clock in epoch seconds, the same throughout one script. Nothing else reads the time.
local clock
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] + time[2] / 1e6
  end
  return clock
end
