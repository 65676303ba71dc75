-- Read one queue's state.
-- Arguments: its name
-- Result: {Redis's time, the queue as `describe_queue` returns it}
--@include describe_queue
--@include time

return {as_seconds(now()), describe_queue(ARGV[1])}
