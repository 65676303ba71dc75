"""Redis's clock, as the scripts read it, in a test's hands."""

from robin.store.scripts import Scripts

_INCLUDE = "local function clock()\n  return redis.call('HMGET', 'clock', 'seconds', 'microseconds')\nend\n"
START = 1_800_000_000


class Clock:
    def __init__(self, app, db):
        self._db, store = db, app._store()
        store.scripts = Scripts(store.keys, store.lua_folders, {"clock": _INCLUDE})
        self.set(START)

    def set(self, seconds, microseconds=0):
        self.microseconds = seconds * 10**6 + microseconds
        whole, part = divmod(self.microseconds, 10**6)
        self._db.hset("clock", mapping={"seconds": whole, "microseconds": part})

    def advance(self, seconds):
        self.set(0, self.microseconds + round(seconds * 1e6))
