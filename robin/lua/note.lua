-- Add an entry to a job's note.
-- Arguments: jid, the entry's name, its JSON, seconds to keep the note ('' for the usual)
-- Result: the note, as {name, value, name, value...}
--@include server
--@include notes

write_note(ARGV[1], ARGV[2], now(), ARGV[3], tonumber(ARGV[4]))
return redis.call('HGETALL', key.note .. ARGV[1])
