"""A relay in front of a Redis, which counts round trips and loses replies."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.requests = []
        self.lose_reply_to = None  # a test of a request's bytes; it is cleared once it has matched
        self.silent = False
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._peers = {}
        self._clients = set()
        self._doomed = set()
        self._open = True
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._open = False
        self._thread.join()
        for each in (self._listener, *self._peers):
            each.close()

    def _run(self):
        while self._open:
            for ready in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready in self._peers:
                    self._pass_on(ready)

    def _accept(self):
        client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
        self._peers.update({client: server, server: client})
        self._clients.add(client)
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _pass_on(self, source):
        with suppress(OSError):
            if (data := source.recv(2**22)) and source not in self._doomed:
                if source in self._clients:
                    self.requests.append(data)
                    if self.lose_reply_to and self.lose_reply_to(data):
                        self.lose_reply_to = None
                        self._doomed.add(self._peers[source])
                if not self.silent:
                    self._peers[source].sendall(data)
                return
        for each in (source, self._peers[source]):
            del self._peers[each]
            each.close()
