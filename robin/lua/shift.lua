-- Move waiting or dead jobs at someone's wish. A job that is no longer there is left alone.
-- Arguments: key, what it is ('lane', 'later' or 'dead'), where to ('queue', 'dead' or 'away'),
--   then for each job its bytes, its new bytes ('' for the same), and the seconds to wait before it is queued
-- Result: the numbers, from 0, of the jobs that moved
local name, from, to = ARGV[1], ARGV[2], ARGV[3]
--@include server
--@include on_enter
--@include on_leave

expect_places()
local moved, dead = {}, {}
for at = 4, #ARGV, 3 do
  local job, wait = ARGV[at + 1] ~= '' and ARGV[at + 1] or ARGV[at], tonumber(ARGV[at + 2])
  local fields = to == 'queue' and decode(job)
  local lane = fields and lane_for(fields)
  if (to ~= 'queue' or (lane and fits(list_of(lane), 'list'))) and on_leave.place(name, from == 'lane', ARGV[at]) then
    moved[#moved + 1] = (at - 4) / 3
    if to == 'dead' then
      on_leave.run(job)
      dead[#dead + 1] = job
    elseif to == 'away' then
      if from ~= 'dead' then on_leave.deleted(job, 'skipped') end
    else
      if from == 'dead' then on_leave.death(fields) end
      local was_unique = not fields.unique_key and decode_with(ARGV[at], 'unique_key')
      if was_unique then release_lock(was_unique) end
      on_enter.index(fields)
      if wait > 0 then
        on_enter.later(key.schedule, now() + wait, {job})
      else
        on_enter.back(lane, {stamp(job, fields, 'enqueued_at', now_ms())})
      end
    end
  end
end
on_enter.dead(dead)
return moved
