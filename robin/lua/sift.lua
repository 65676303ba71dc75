-- Delete the jobs of one name from a lane, a slice at a time, and keep the others in their order.
-- Arguments: the list's key, the job's name, the caller's token
-- Result: {'more', 'wait' while another is sifting it, or 'done', how many were deleted, how many were read}
local list, class, token = ARGV[1], ARGV[2], ARGV[3]
--@include server
--@include on_enter
--@include on_leave
local MOST_JOBS, MOST_BYTES, TURN = 1000, 4 * 2 ^ 20, 5

expect_places()
expect(list, 'list')
local deadline, holder, role = string.match(redis.call('GET', key.sifter .. list) or '', '^(%S+) (%S+) (%a+)$')
if holder ~= token then
  if holder and tonumber(deadline) > now() then return {'wait', 0, 0} end
  -- What a caller that died has sifted was not searched for this name, so its lists are first put together again.
  role = first_part(list) == list and 'sifting' or 'mending'
end

local kept, gone, bytes, step = {}, {}, 0, 4
while #kept + #gone < MOST_JOBS and bytes < MOST_BYTES do
  local jobs = on_leave.lane(list, step)
  if not jobs then break end
  for _, job in ipairs(jobs) do
    local fields = decode(job)
    table.insert(fields and fields.class == class and gone or kept, job)
    bytes = bytes + #job
  end
  step = math.max(1, math.min(2 * step, 128, math.floor((MOST_BYTES / bytes - 1) * (#kept + #gone))))
end
on_enter.sifted(list, kept)
local finished = rejoin(list)
for _, job in ipairs(gone) do on_leave.deleted(job, 'skipped') end

if finished then
  redis.call('DEL', key.sifter .. list)
else
  redis.call('SET', key.sifter .. list, as_seconds(now() + TURN) .. ' ' .. token .. ' ' .. role, 'PX', as_ttl(TURN))
end
return {finished and role == 'sifting' and 'done' or 'more', #gone, #kept + #gone}
