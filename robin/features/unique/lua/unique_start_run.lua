-- A unique job is about to run. Release its lock if it is unique only until it starts. Otherwise, make sure that the
-- lock does not end at the job's expiry time.
-- Arguments: JSON with those of the job's fields that concern its lock
-- Result: 1
--@include allow_oom
--@include unique_locks

local fields = cjson.decode(ARGV[1])
if fields.unique_until == 'start' then release_lock(fields) else reset_lock_deadline(fields, true) end
return 1
