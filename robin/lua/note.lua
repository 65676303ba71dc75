-- Add an entry to a job's note.
-- Arguments: jid, the entry's name, its JSON
-- Result: the note, as {name, value, name, value...}
--@include server
--@include notes

write_note(ARGV[1], ARGV[2], now(), ARGV[3])
return redis.call('HGETALL', key.note .. ARGV[1])
