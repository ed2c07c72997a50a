"""A loopback HTTP service that counts effects and deduplicates nothing.

`POST /<folder>/<name>` has the effect `name`, and `GET` of the same path says whether it has happened. Under
`/declined/` a POST is counted as sent, and refused.

One thread reads all that has been sent before it answers anything. So however slow it is, it never denies an effect
that a process sent before it died.
"""

import contextlib
import json
import random
import selectors
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Self

from evals.mcp import TIMEOUT_S

# By method, the longest random delay before an answer. The delay lets a kill land before the answer does.
MAX_DELAY_S = {"POST": 0.03, "GET": 0.15}


@dataclass
class _Exchange:
    """The state of one connection: the request so far, and the monotonic time at which to answer it."""

    received: bytes = b""
    method: str = ""
    path: str = ""
    answer_at: float = float("inf")


class CountingProvider:
    """The service that MELRA's HTTP tasks act on. It serves from a background thread during a `with` block."""

    def __init__(self, seed: int = 0) -> None:
        # By effect name, the number of POSTs that arrived.
        self.sent: Counter[str] = Counter()
        # By effect name, the effect's position in the order in which the effects happened.
        self.applied: dict[str, int] = {}
        # By method, the number of requests whose sender disconnected before the answer.
        self.disconnected: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._exchanges: dict[socket.socket, _Exchange] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._thread.join()
        for connection in [self._listener, *self._exchanges]:
            connection.close()
        self._selector.close()

    def catch_up(self) -> None:
        """Blocks until every request that was sent before this call has been counted."""
        with socket.create_connection(self._listener.getsockname(), TIMEOUT_S) as connection:
            connection.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
            connection.recv(1)

    def has_pending_get(self) -> bool:
        """Returns whether a GET is waiting for its answer."""
        return any(exchange.method == "GET" for exchange in list(self._exchanges.values()))

    def _serve(self) -> None:
        while not self._closing:
            now = time.monotonic()
            ready = [connection for connection, exchange in self._exchanges.items() if exchange.answer_at <= now]
            soonest = min((exchange.answer_at for exchange in self._exchanges.values()), default=float("inf"))
            self._selector.select(max(0, min(soonest - now, 0.1)))
            self._accept()
            while readable := [key.fileobj for key, _ in self._selector.select(0) if key.fileobj in self._exchanges]:
                for connection in readable:
                    assert isinstance(connection, socket.socket)
                    self._read(connection)
            for connection in ready:
                if connection in self._exchanges:
                    self._answer(connection)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection, _ = self._listener.accept()
                self._exchanges[connection] = _Exchange()
                self._selector.register(connection, selectors.EVENT_READ)

    def _read(self, connection: socket.socket) -> None:
        """Reads what has arrived on a connection, and counts the request once its headers are complete."""
        exchange = self._exchanges[connection]
        chunk = b""
        with contextlib.suppress(ConnectionError):
            chunk = connection.recv(65536)
        if not chunk:
            self.disconnected[exchange.method] += 1
            self._close(connection)
            return
        exchange.received += chunk
        if exchange.method or b"\r\n\r\n" not in exchange.received:
            return
        exchange.method, exchange.path, _ = exchange.received.decode().split(" ", 2)
        exchange.answer_at = time.monotonic() + self._random.uniform(0, MAX_DELAY_S.get(exchange.method, 0))
        name = exchange.path.rpartition("/")[2]
        if exchange.method == "POST":
            self.sent[name] += 1
            if not exchange.path.startswith("/declined/"):
                self.applied.setdefault(name, len(self.applied))

    def _answer(self, connection: socket.socket) -> None:
        exchange = self._exchanges[connection]
        created = exchange.path.rpartition("/")[2] in self.applied
        if created:
            status = "200 OK"
        elif exchange.method == "POST":
            status = "422 Declined"
        else:
            status = "404 Not Found"
        body = json.dumps({"created": created})
        head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        with contextlib.suppress(ConnectionError):
            connection.sendall(f"{head}Connection: close\r\n\r\n{body}".encode())
        self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._exchanges[connection]
        connection.close()
