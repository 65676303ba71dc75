-- Read the next page of cancelled ids. A *stamp* is a cancellation's score, as mark_cancelled.lua describes.
-- Arguments: the stamp to start after, the page's size
-- Result: {the last cancellation's stamp, how many ids are cancelled in all, {id, stamp, id, stamp...}}
local after, page_size = ARGV[1], ARGV[2]

return {
  redis.call('GET', key.cancelled_at) or '',
  redis.call('ZCARD', key.cancelled_jids),
  redis.call('ZRANGEBYSCORE', key.cancelled_jids, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, page_size),
}
