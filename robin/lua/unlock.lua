-- Release the lock of a job that is unique until it starts.
-- Arguments: its jid, its unique_key
-- Result: 1
--@include server
--@include unique

release_lock({jid = ARGV[1], unique_key = ARGV[2]})
return 1
