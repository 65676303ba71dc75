"""Turns Redis's error replies into Robin's exceptions, with messages that say what to do."""

import re

from robin import errors
from robin.errors import KeysMoved, RedisFull, RedisRefused, RedisUnavailable, RobinError, StoreError
from robin.model.text import printable, shorten

_KEYS_ELSEWHERE = re.compile(r"^(MOVED|ASK|TRYAGAIN) |(^|-)READONLY ")
_NOT_READY = re.compile(r"(^|-)(LOADING|MASTERDOWN|BUSY|CLUSTERDOWN|NOREPLICAS|MISCONF) |non local key")
_RAISED_BY_SCRIPT = re.compile(r"<<(\w+): (.*)>>")  # as `raise_error` in lua/include/errors.lua writes it


def error_for_reply(server: str, reply: str) -> RobinError:
    """The exception for an error reply. `server` is how its message names the server."""
    if raised := _RAISED_BY_SCRIPT.search(reply):
        error_class, message = getattr(errors, raised[1], None), printable(raised[2])
        if isinstance(error_class, type) and issubclass(error_class, RobinError):
            return error_class(f"{server}: {message}" if issubclass(error_class, StoreError) else message)
    if reply.startswith(("NOAUTH", "WRONGPASS")) or "AUTH <password>" in reply:
        return RedisRefused(f"{server} refused the login. Check the user name and password that it was given.")
    if "WRONGTYPE" in reply:
        return RedisRefused(
            f"{server} has a key under Robin's prefix, such as the queue's, that holds another type of value. "
            "Rename that key, or choose another key_prefix."
        )
    if "OOM command not allowed" in reply:
        return RedisFull(f"{server} is out of memory. Let workers drain it, or raise its maxmemory.")
    if reply.startswith(("ASK ", "TRYAGAIN ")):
        return KeysMoved(f"{server} is moving Robin's slot to another node, and takes no commands for it meanwhile.")
    # Redis quotes the arguments of an unknown command. They may be a job's, so they are cut off.
    reason = printable(shorten(reply.partition(", with args beginning")[0], 300))
    if _KEYS_ELSEWHERE.search(reply):
        return KeysMoved(f"{server} is not taking commands: {reason}")
    if _NOT_READY.search(reply):
        return RedisUnavailable(f"{server} is not taking commands: {reason}")
    return RedisRefused(f"{server} refused a command: {reason}")
