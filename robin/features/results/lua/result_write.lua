-- Write a result record for a job that was never pushed, or delete any job's record and metadata.
-- Arguments: jid, seconds to keep the record (0 to delete), the record
-- Result: 1
--@include allow_oom
--@include result_records

local jid, seconds, record = ARGV[1], ARGV[2], ARGV[3]
if seconds == '0' then
  redis.call('DEL', key.result .. jid, key.metadata .. jid)
else
  write_record(jid, seconds, record)
end
return 1
