-- A full Redis refuses a script whose first write could use memory. A server's scripts include this first, so that
-- workers can drain it. Pushes don't, so they fail.
redis.call('DEL', key.nothing)
