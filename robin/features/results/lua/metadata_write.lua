-- Add an entry to a job's metadata.
-- Arguments: jid, the entry's name, its JSON, seconds to keep the metadata ('' for the default)
-- Result: all the job's metadata, as {name, value, name, value...}
--@include allow_oom
--@include result_records
--@include time

write_metadata(ARGV[1], ARGV[2], now(), ARGV[3], tonumber(ARGV[4]))
return redis.call('HGETALL', key.metadata .. ARGV[1])
