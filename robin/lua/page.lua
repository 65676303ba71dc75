-- Read a page of a list (from its tail) or a sorted set, which others may be changing.
-- Arguments: key, 'list' or 'zset', text that a job must hold, most entries to read, then the cursor, which the first page lacks:
--   the next entry's position, its bytes and its score
-- Result: {entries from this page on, 1 if the cursor's entry was gone, entries read, {job, score, job, score...},
--   the next cursor or {} at the end}
local name, is_list, text, most = ARGV[1], ARGV[2] == 'list', ARGV[3], tonumber(ARGV[4])
local position, anchor, score = tonumber(ARGV[5]) or 0, ARGV[6], ARGV[7]
--@include types

local MOST_BYTES = 4 * 2 ^ 20
if not fits(name, ARGV[2]) then return {0, 0, 0, {}, {}} end
local length = redis.call(is_list and 'LLEN' or 'ZCARD', name)

-- The cursor is an entry that the caller has not seen yet, so deleting those that it has seen skips nothing.
if anchor and not is_list then
  position = redis.call('ZRANK', name, anchor)
elseif anchor and redis.call('LINDEX', name, -1 - position) ~= anchor then
  local index = redis.call('LPOS', name, anchor, 'RANK', -1)
  position = index and length - 1 - index
end
local lost = not position
position = position or (is_list and 0 or redis.call('ZCOUNT', name, '-inf', '(' .. score))

local function read(first, last)
  if not is_list then return redis.call('ZRANGE', name, first, last, 'WITHSCORES') end
  local jobs, scored = redis.call('LRANGE', name, -1 - last, -1 - first), {}
  for i = 1, #jobs do scored[2 * i - 1], scored[2 * i] = jobs[#jobs + 1 - i], '' end
  return scored
end

local found, count, bytes, step = {}, 0, 0, 4
while position + count < length and count < most and bytes < MOST_BYTES do
  local scored = read(position + count, position + math.min(count + step, most) - 1)
  for i = 1, #scored, 2 do
    if string.find(scored[i], text, 1, true) then found[#found + 1], found[#found + 2] = scored[i], scored[i + 1] end
    count, bytes = count + 1, bytes + #scored[i]
  end
  step = math.max(1, math.min(2 * step, 128, math.floor(MOST_BYTES * count / (bytes + 1)) - count))
end

local after = position + count
return {length - position, lost and 1 or 0, count, found, after < length and {after, unpack(read(after, after))} or {}}
