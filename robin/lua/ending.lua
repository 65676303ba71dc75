-- Record how a job that was never pushed has ended, or forget how any has.
-- Arguments: jid, seconds to keep the record (0 to forget it), the record
-- Result: 1
local jid = ARGV[1]
--@include server
--@include endings

if ARGV[2] == '0' then redis.call('DEL', key.ending .. jid, key.note .. jid) else keep_ending(jid, ARGV[2], ARGV[3]) end
return 1
