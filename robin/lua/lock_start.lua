-- A unique job is about to start. Release its lock if it is unique until then, and otherwise let it outlast its expiry.
-- Arguments: the job, of which the fields of its lock will do
-- Result: 1
--@include server
--@include unique

local fields = cjson.decode(ARGV[1])
if fields.unique_until == 'start' then release_lock(fields) else renew_lock(fields, true) end
return 1
