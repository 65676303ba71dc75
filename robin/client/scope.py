"""The batch whose `with` block this code is in, and which its pushes therefore join."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Block:
    client: object
    store: object
    bid: str
    outer: "Block | None"
    owner: object
    push_failed: Callable[[], None]
    pid: int | None = field(default_factory=os.getpid)  # None once it has ended


open_block: ContextVar[Block | None] = ContextVar("robin.batch", default=None)


def innermost(client: object = None) -> Block | None:
    """Of this client's blocks, or of any. A task or a fork that outlives a block is no longer in it."""
    block = open_block.get()
    while block and (block.pid != os.getpid() or client not in (None, block.client)):
        block = block.outer
    return block
