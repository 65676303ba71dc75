-- Mark jobs as cancelled, other than those whose ending is already on record.
-- Arguments: seconds to keep the record, then the jids
-- Result: 1
--@include server
--@include endings
--@include marks

for at = 2, #ARGV do
  if redis.call('EXISTS', key.ending .. ARGV[at]) == 0 then
    mark_cancelled(ARGV[at])
    keep_ending(ARGV[at], ARGV[1], '{"status":"cancelled"}')
  end
end
return 1
