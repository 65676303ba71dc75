-- What a batch's creator does. Each step travels among the pushes, so that `together` keeps their order, and is given
-- the bid and the range of its own arguments. It returns a name for the caller if it did not do as asked.
--@include batches
--@include marks
local steps = {}

-- Arguments: description, tags (each after a line break), parent ('' for none), 1 if one of the parent's jobs makes it,
--   seconds to keep it once it has ended, the same if it has failures
steps.create = function(bid, first)
  local description, tags, parent, by_member, keep_for, keep_failed_for = unpack(ARGV, first, first + 5)
  local state, created = key.batch .. bid, as_seconds(now())
  redis.call('HSET', state, 'created_at', created, 'description', description, 'tags', tags, 'holds', 0,
    'keep_for', keep_for, 'keep_failed_for', keep_failed_for)
  redis.call('ZADD', key.batches, created, bid)
  announce_batch(bid, 'created')
  for tag in string.gmatch(tags, '[^\n]+') do redis.call('ZADD', key.batch_tag .. tag, created, bid) end
  if not adopt(parent ~= '' and parent, bid) then return end
  redis.call('HSET', state, 'parent', parent)
  redis.call('ZADD', key.batch_children .. parent, created, bid)
  if by_member == '1' then redis.call('HSET', state, 'by_member', 1) end
  if redis.call('HEXISTS', key.batch .. parent, 'cancelled_at') == 1 then
    befall(bid, 'cancelled_at', 'cancelled')
    mark_cancelled(bid)
  end
end

-- Arguments: the hold, the seconds for which it lasts unless it is renewed
steps.hold = function(bid, first)
  revive_batch(bid)
  redis.call('HINCRBY', key.batch .. bid, 'holds', 1)
  redis.call('ZADD', key.batch_holds, as_seconds(now() + ARGV[first + 1]), ARGV[first])
end

-- Arguments: the hold, 1 if its block raised
steps.release = function(_, first)
  if not release_hold(ARGV[first], ARGV[first + 1] == '1') then return ARGV[first] end
end

-- The job that abandoned this child has ended well all the same, so no other try will make up for it.
steps.blame = function(bid)
  if not is_live(bid) then return end
  redis.call('HDEL', key.batch .. bid, 'by_member')
  if adopt(redis.call('HGET', key.batch .. bid, 'parent'), bid) then review_batch(bid) end
end

-- Arguments: the callback, as `call_back` reads it. If its event has happened already, it is enqueued at once.
steps.on = function(bid, first)
  local state = key.batch .. bid
  if redis.call('EXISTS', state) == 0 then return bid end
  redis.call('HSET', state, 'on ' .. redis.call('HINCRBY', state, 'callbacks', 1), ARGV[first])
  call_back(bid)
end

-- Arguments: the jids of jobs that this same call pushes
steps.join = function(bid, first, last)
  join_batch(bid, ARGV, first, last)
end
