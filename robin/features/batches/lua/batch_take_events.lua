-- Remove the oldest batch events, and ask for new ones to be published for another day.
-- Arguments: none
-- Result: events, as `publish_batch_event` writes them
--@include allow_oom

redis.call('SET', key.batch_events_wanted, 1, 'EX', 86400)
return redis.call('RPOP', key.batch_events, 1000) or {}
