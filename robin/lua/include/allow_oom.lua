-- Lets a script run when Redis is at its `maxmemory`. Redis refuses a script only if its first write could use memory,
-- so this makes the first write a deletion. Workers' scripts include it, so that they can drain a full Redis.
-- Pushes don't, so they fail.
redis.call('DEL', key.placeholder)
