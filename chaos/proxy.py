"""A proxy in front of Redis that can cut connections, or go silent."""

import select
import socket
import threading
from contextlib import suppress
from typing import Literal


class Proxy:
    def __init__(self, port: int) -> None:
        self.cut: Literal["before", "after"] | None = None
        """Whether each connection that sends a command is cut before Redis has it, or in place of its reply."""
        self.flowing = threading.Event()
        """While this is clear, bytes wait. They arrive late, after their senders have given up."""
        self.flowing.set()
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self.flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            poller, ends = select.poll(), {client.fileno(): (client, server), server.fileno(): (server, client)}
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                poller.register(each, select.POLLIN)
            cut_at_reply = False
            while True:
                for source, sink in (ends[descriptor] for descriptor, _ in poller.poll()):
                    data = source.recv(2**18)
                    self.flowing.wait()
                    cut = self.cut if source is client and b"EVAL" in data else None
                    if not data or cut == "before" or (cut_at_reply and source is server):
                        return
                    cut_at_reply |= cut == "after"
                    sink.sendall(data)
