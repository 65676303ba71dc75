-- Read the next page of cancellations.
-- Arguments: the stamp to start after, most marks
-- Result: {the last cancellation's stamp, number of marks, {jid, stamp, jid, stamp...}}
local after, most = ARGV[1], ARGV[2]

return {
  redis.call('GET', key.cancelled_at) or '',
  redis.call('ZCARD', key.cancelled),
  redis.call('ZRANGEBYSCORE', key.cancelled, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, most),
}
