-- Read a page of a list (from its tail) or a sorted set, which others may be changing.
-- Arguments: key, 'list' or 'zset', text that a job must hold, most entries to read, then the cursor, which the first page lacks:
--   the next entry's position, and unless that is to be taken as it is, its bytes and its score
-- Result: {entries from this page on, 1 if the cursor's entry was gone, entries read, {job, score, job, score...},
--   the next cursor or {} at the end}
local name, is_list, text, most = ARGV[1], ARGV[2] == 'list', ARGV[3], tonumber(ARGV[4])
local position, anchor, score = tonumber(ARGV[5]) or 0, ARGV[6], ARGV[7]
--@include sifting
--@include types

local MOST_BYTES, MOST_SOUGHT, MOST_PUT_BACK = 4 * 2 ^ 20, 10000, 2000
if not fits(name, ARGV[2]) then return {-position, 0, 0, {}, {}} end
local length = is_list and lane_length(name) or redis.call('ZCARD', name)

local function read(first, last)
  if not is_list then return redis.call('ZRANGE', name, first, last, 'WITHSCORES') end
  local scored = {}
  for i, job in ipairs(lane_jobs(name, first, last)) do scored[2 * i - 1], scored[2 * i] = job, '' end
  return scored
end

-- Call `visit` with up to `limit` entries, going `way` (1 or -1) from `from`. Returns how many it was given, and the
-- position of the one for which it returned true. A job's size shows only once it is read, so the steps start small.
local function walk(from, way, limit, visit)
  limit = math.min(limit, way == 1 and length - from or from + 1)
  local count, bytes, step = 0, 0, 4
  while count < limit and bytes < MOST_BYTES do
    step = math.min(step, limit - count)
    local first = way == 1 and from + count or from - count - step + 1
    local scored = read(first, first + step - 1)
    for i = 1, #scored, 2 do
      if visit(scored[i], scored[i + 1]) then return count, first + (i - 1) / 2 end
      bytes = bytes + #scored[i]
    end
    count = count + step
    step = math.max(1, math.min(16 * step, math.floor(MOST_BYTES * count / (bytes + 1)) - count))
  end
  return count
end

local function is_anchor(job)
  return job == anchor
end

-- The cursor is an entry that the caller has not seen yet, so deleting those that it has seen skips nothing.
local lost = false
if anchor and not is_list then
  position = redis.call('ZRANK', name, anchor)
  lost, position = not position, position or redis.call('ZCOUNT', name, '-inf', '(' .. score)
elseif anchor and read(0, 0)[1] == anchor then
  position = 0
elseif anchor then
  -- It has come forward as jobs were taken, or gone back a little as they were returned. A long search takes several calls.
  position = math.min(position, length - 1)
  local searched, at = walk(position, -1, MOST_SOUGHT, is_anchor)
  at = at or select(2, walk(position + 1, 1, MOST_PUT_BACK, is_anchor))
  if not at and searched <= position then return {length, 0, 0, {}, {position - searched, anchor, ''}} end
  lost, position = not at, at or 0
end

local found = {}
local count = walk(position, 1, most, function(job, its_score)
  if string.find(job, text, 1, true) then found[#found + 1], found[#found + 2] = job, its_score end
end)
local after = position + count
return {length - position, lost and 1 or 0, count, found, after < length and {after, unpack(read(after, after))} or {}}
