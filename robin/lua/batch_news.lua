-- Take some of the news of batches, and have Redis go on keeping it for a day.
-- Arguments: none
-- Result: items, as `announce_batch` writes them
--@include server

redis.call('SET', key.batch_news_wanted, 1, 'EX', 86400)
return redis.call('RPOP', key.batch_news, 1000) or {}
