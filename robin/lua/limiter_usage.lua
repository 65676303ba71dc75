-- Read how much of a limiter is in use, and its counts.
-- Arguments: id, limit
-- Result: {in use, granted, waited, wait_us, over_limit, overruns}
--@include limiter

local in_use
if kind == 'concurrent' then
  in_use = redis.call('ZCOUNT', uses, '(' .. whole(moment), '+inf')
elseif kind == 'bucket' then
  in_use = redis.call('HGET', uses, whole(moment - moment % period)) or 0
elseif kind == 'window' then
  local gone = redis.call('ZCOUNT', uses, '-inf', whole(moment - period))
  local begun = redis.call('ZCOUNT', uses, '-inf', whole(moment))
  in_use = begun > gone and logged(begun - 1) - select(2, logged(gone)) or 0
else
  local full, at = level()
  in_use = math.min(full + (at - moment) * limit / period, limit)
end
return {tostring(in_use), unpack(redis.call('HMGET', state, 'granted', 'waited', 'wait_us', 'over_limit', 'overruns'))}
