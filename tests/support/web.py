"""Talking to a web server that a test has started."""

from contextlib import closing

import httpx

from tests.support.waiting import PATIENCE, until


def client_of(port):
    """Once the server listens."""
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE, headers={"Connection": "close"}
    )

    def listening():
        try:
            return client.get("/") is not None
        except httpx.ConnectError:
            return False

    until(listening)
    return closing(client)
