"""A relay that holds each request back, as if Redis were further away: `distance LISTEN_PORT REDIS_PORT SECONDS`."""

import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress


def relay(listen_port: int, redis_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", listen_port))
    other_end: dict[socket.socket, socket.socket] = {}
    clients: set[socket.socket] = set()
    held: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        # select() counts in microseconds, where poll() would round the delay up to the next millisecond.
        wait = max(0.0, held[0][0] - time.monotonic()) if held else None
        for source in select.select([listener, *other_end], [], [], wait)[0]:
            if source is listener:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", redis_port))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                other_end |= {client: server, server: client}
                clients.add(client)
            elif source in other_end:
                data = b""
                with suppress(OSError):
                    data = source.recv(2**20)
                    if data and source in clients:
                        held.append((time.monotonic() + delay, other_end[source], data))
                    else:
                        other_end[source].sendall(data)
                for each in () if data else (source, other_end[source]):
                    del other_end[each]
                    each.close()
        while held and held[0][0] <= time.monotonic():
            _, server, data = held.popleft()
            with suppress(OSError):
                server.sendall(data)


if __name__ == "__main__":
    relay(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
