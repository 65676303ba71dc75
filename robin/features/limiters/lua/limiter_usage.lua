-- Read how much of a limiter is in use, and its counts.
-- Arguments: id, limit
-- Result: {in use, granted, waited, wait_us, over_limit, overruns}
--@include limiter_state

local in_use
if kind == 'concurrent' then
  in_use = redis.call('ZCOUNT', uses, '(' .. as_integer(now_us), '+inf')
elseif kind == 'bucket' then
  in_use = redis.call('HGET', uses, as_integer(now_us - now_us % period)) or 0
elseif kind == 'window' then
  local gone = redis.call('ZCOUNT', uses, '-inf', as_integer(now_us - period))
  local begun = redis.call('ZCOUNT', uses, '-inf', as_integer(now_us))
  in_use = begun > gone and read_log(begun - 1) - select(2, read_log(gone)) or 0
else
  local full, at = level()
  in_use = math.min(full + (at - now_us) * limit / period, limit)
end
return {tostring(in_use), unpack(redis.call('HMGET', state, 'granted', 'waited', 'wait_us', 'over_limit', 'overruns'))}
