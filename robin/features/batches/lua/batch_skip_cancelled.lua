-- Search the schedule and the retry set for batches' jobs that were cancelled, and finish them, so that their batches
-- don't wait until they are due. Each call does one slice of the search. Its place is kept in Redis, so any process
-- can go on with it. A search covers every cancellation up to its start, and a later one leads to another search.
-- Arguments: none
-- Result: 1 if there is more to do
--@include allow_oom
--@include decode
--@include destinations
--@include finish_cancelled
--@include recoveries
--@include remove_jobs

local MAX_JOBS, MAX_BYTES, KEEP_SECONDS = 500, 4 * 2 ^ 20, 86400
local SETS, search = {key.schedule, key.retry}, key.batch_cancel_search

local function is_cancelled_member(fields)
  if type(fields.bid) ~= 'string' or type(fields.jid) ~= 'string' then return false end
  -- A child batch's callback runs even if the parent is cancelled.
  return redis.call('ZSCORE', key.cancelled_jids, fields.jid)
    or (fields.callback == nil and redis.call('ZSCORE', key.cancelled_jids, fields.bid))
end

local jobs_left, bytes_left = MAX_JOBS, MAX_BYTES

-- Search a set from `rank`. Returns the rank of the first job that has not been read, or nil at the set's end.
local function search_set(set, rank)
  local page = 1 -- pages start small, because the jobs' sizes are not known yet
  while jobs_left > 0 and bytes_left > 0 do
    local jobs, bytes_before = redis.call('ZRANGE', set, rank, rank + page - 1), bytes_left
    if #jobs == 0 then return nil end
    for _, job in ipairs(jobs) do
      local fields = string.find(job, 'bid":', 1, true) and decode(job)
      if fields and is_cancelled_member(fields) and remove_from_set(set, job) then
        clear_recoveries(job)
        finish_cancelled(job, fields)
      else
        rank = rank + 1
      end
      jobs_left, bytes_left = jobs_left - 1, bytes_left - #job
    end
    local fitting = math.floor(bytes_left * #jobs / (bytes_before - bytes_left + 1))
    page = math.max(1, math.min(2 * page, jobs_left, fitting))
  end
  return rank < redis.call('ZCARD', set) and rank or nil
end

-- Ranks change as jobs come and go. So the place is a score, and how many jobs with that score have been read.
local function count_before(set, score)
  return redis.call('ZCOUNT', set, '-inf', '(' .. score)
end

if redis.call('EXISTS', key.cancelled_jids, key.batches) < 2 then return 0 end
local last_stamp = redis.call('GET', key.cancelled_at) or ''
local stamp, set_number, score, read = unpack(redis.call('HMGET', search, 'stamp', 'set', 'score', 'read'))
set_number = tonumber(set_number)
if not SETS[set_number] then -- no search is under way
  if stamp == last_stamp then return 0 end
  stamp, set_number, score, read = last_stamp, 1, '-inf', 0
end

check_destinations()
while SETS[set_number] do
  local set = SETS[set_number]
  local rank = search_set(set, math.min(count_before(set, score) + read, redis.call('ZCOUNT', set, '-inf', score)))
  if rank then
    score = redis.call('ZRANGE', set, rank, rank, 'WITHSCORES')[2]
    read = rank - count_before(set, score)
    break
  end
  set_number, score, read = set_number + 1, '-inf', 0
end
redis.call('HSET', search, 'stamp', stamp, 'set', set_number, 'score', score, 'read', read)
redis.call('EXPIRE', search, KEEP_SECONDS)
return (SETS[set_number] or stamp ~= last_stamp) and 1 or 0
