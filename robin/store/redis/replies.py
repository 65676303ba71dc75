"""Redis's error replies, as errors that say what to do."""

import re

from robin.errors import BatchError, KeysMoved, RedisFull, RedisRefused, RedisUnavailable, RobinError
from robin.model.text import printable, shorten

_ELSEWHERE = re.compile(r"^(MOVED|ASK|TRYAGAIN) |(^|-)READONLY ")
_NOT_READY = re.compile(r"(^|-)(LOADING|MASTERDOWN|BUSY|CLUSTERDOWN|NOREPLICAS|MISCONF) |non local key")
_OWN_MESSAGE = re.compile("<<(.*)>>")  # as the scripts' `expect` wraps it


def refusal(where: str, reply: str) -> RobinError:
    if own := _OWN_MESSAGE.search(reply):
        if own[1].startswith("The batch "):
            return BatchError(printable(own[1]))
        return RedisRefused(f"{where}: {printable(own[1])}")
    if reply.startswith(("NOAUTH", "WRONGPASS")) or "AUTH <password>" in reply:
        return RedisRefused(f"{where} refused the login. Check the user name and password that it was given.")
    if "WRONGTYPE" in reply:
        return RedisRefused(
            f"{where} has a key under Robin's prefix, such as the queue's, that holds another type of value. "
            "Rename that key, or choose another key_prefix."
        )
    if "OOM command not allowed" in reply:
        return RedisFull(f"{where} is out of memory. Let workers drain it, or raise its maxmemory.")
    if reply.startswith(("ASK ", "TRYAGAIN ")):
        return KeysMoved(f"{where} is moving Robin's slot to another node, and takes no commands for it meanwhile.")
    # Redis quotes an unknown command's arguments, which may be a job's.
    said = printable(shorten(reply.partition(", with args beginning")[0], 300))
    if _ELSEWHERE.search(reply) or _NOT_READY.search(reply):
        return (KeysMoved if _ELSEWHERE.search(reply) else RedisUnavailable)(f"{where} is not taking commands: {said}")
    return RedisRefused(f"{where} refused a command: {said}")
