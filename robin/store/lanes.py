"""A lane is one of a queue's lists: `<priority>:<queue>` for its jobs, and `s<priority>:<queue>` for its suspects."""

from dataclasses import dataclass

from robin.store.keys import Keys


@dataclass(frozen=True, slots=True, eq=False)
class Lane:
    name: bytes
    key: bytes
    queue: str
    priority: int
    suspect: bool

    @classmethod
    def named(cls, keys: Keys, name: bytes) -> "Lane":
        tag, _, queue = name.partition(b":")
        key = keys.queue + queue if tag == b"0" else keys.lane + name
        return cls(name, key, queue.decode(errors="backslashreplace"), int(tag.lstrip(b"s")), tag.startswith(b"s"))


def lane_name(queue: str, priority: int = 0) -> bytes:
    return b"%d:%b" % (priority, queue.encode())


def indexed(member: bytes) -> bytes:
    """The name of the lane that a member of the index, `<queue> <tag>`, stands for."""
    queue, _, tag = member.rpartition(b" ")
    return tag + b":" + queue
