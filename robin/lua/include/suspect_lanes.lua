-- Where a job goes after a strike. This only decides, and calls no command.
--
-- The tag of a lane of suspects is one or more 's', and then a priority. With one 's' its jobs run alone, and each
-- further 's' doubles how many may run at once. Each zero before the priority's digits extends the time for which a
-- job is kept alone. Every release of Robin reads all such tags as "suspects of this priority".
--@include lanes

local MAX_EXTENSIONS = 8

-- `crash` has `jobs`, the number that may have been running, and `alone`, whether the process had kept its one job
-- apart from all others. Returns the job's next lane, or nil if it is poison.
local function lane_after_strike(lane, strikes, max_recoveries, crash)
  local tag, queue = parse_lane(lane)
  local letters, sign, zeros, digits = string.match(tag, '^(s*)(%-?)(0*)(%d+)$')
  if not letters then return lane end
  if strikes < math.min(2, max_recoveries) then return sign .. digits .. ':' .. queue end

  if #letters == 1 and strikes > max_recoveries then
    if crash.alone then return nil end
    if #zeros < MAX_EXTENSIONS then zeros = zeros .. '0' end -- it had company, so it needs longer alone
  end
  -- The next group is half of this one, rounded up to a power of two.
  local level = 1
  while 2 ^ level < crash.jobs do level = level + 1 end
  if #letters > 0 then level = math.max(1, math.min(level, #letters - 1)) end
  return string.rep('s', level) .. sign .. zeros .. digits .. ':' .. queue
end
