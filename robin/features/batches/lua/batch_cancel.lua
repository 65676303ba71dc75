-- Cancel a batch, and all its descendants that have not succeeded.
-- Arguments: bid
-- Result: 1, or 0 if it has succeeded or was cancelled already, or -1 if it does not exist
--@include allow_oom
--@include batch_state
--@include mark_cancelled

local root = ARGV[1]
if redis.call('EXISTS', key.batch .. root) == 0 then return -1 end
local todo, changed = {root}, 0
while #todo > 0 do
  local bid = table.remove(todo)
  if is_open_batch(bid) and record_event(bid, 'cancelled_at', 'cancelled') then
    changed = 1
    mark_cancelled(bid)
    for _, child in ipairs(redis.call('ZRANGE', key.batch_children .. bid, 0, -1)) do todo[#todo + 1] = child end
  end
end
return changed
