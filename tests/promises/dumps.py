"""A whole store as JSON, which any version of Redis can load. Bytes are written as Latin-1."""

import json

_READ = {
    "string": lambda db, key: [db.get(key)],
    "list": lambda db, key: db.lrange(key, 0, -1),
    "set": lambda db, key: sorted(db.smembers(key)),
    "hash": lambda db, key: [part for pair in sorted(db.hgetall(key).items()) for part in pair],
    "zset": lambda db, key: [
        part for member, score in db.zrange(key, 0, -1, withscores=True) for part in (b"%r" % score, member)
    ],
}
_WRITE = {"string": "SET", "list": "RPUSH", "set": "SADD", "hash": "HSET", "zset": "ZADD"}


def write(db, ids):
    records = []
    for key in sorted(db.keys()):
        kind = db.type(key).decode()
        parts = [part.decode("latin-1") for part in (key, *_READ[kind](db, key))]
        records.append(json.dumps([db.ttl(key), _WRITE[kind], *parts]))
    return f'{{"at": {int(db.now()) + 1}, "ids": {json.dumps(ids)}, "keys": [\n' + ",\n".join(records) + "\n]}\n"


def load(db, dump, later):
    """As it would be after `later` seconds."""
    for ttl, command, *parts in dump["keys"]:
        db.execute_command(command, *(part.encode("latin-1") for part in parts))
        if ttl >= 0:
            db.expire(parts[0], ttl - later)
