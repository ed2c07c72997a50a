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

from evals.mcp import PATIENCE_S

# Answers are slow enough for a kill to land before them.
LONGEST_DELAY_S = {"POST": 0.03, "GET": 0.15}


@dataclass
class _Exchange:
    received: bytes = b""
    method: str = ""
    path: str = ""
    due: float = float("inf")


class Provider:
    """Use it in a `with`."""

    def __init__(self, seed: int = 0) -> None:
        self.sent: Counter[str] = Counter()
        # Each effect's place in the order in which they happened.
        self.applied: dict[str, int] = {}
        # By method, the requests whose sender went away before the answer.
        self.cut: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._open: dict[socket.socket, _Exchange] = {}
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
        for connection in [self._listener, *self._open]:
            connection.close()
        self._selector.close()

    def catch_up(self) -> None:
        """Returns once all that was sent so far is counted."""
        with socket.create_connection(self._listener.getsockname(), PATIENCE_S) as connection:
            connection.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
            connection.recv(1)

    def is_being_asked(self) -> bool:
        """Whether a GET awaits its answer."""
        return any(exchange.method == "GET" for exchange in list(self._open.values()))

    def _serve(self) -> None:
        while not self._closing:
            now = time.monotonic()
            ready = [connection for connection, exchange in self._open.items() if exchange.due <= now]
            soonest = min((exchange.due for exchange in self._open.values()), default=float("inf"))
            self._selector.select(max(0, min(soonest - now, 0.1)))
            self._accept()
            while readable := [key.fileobj for key, _ in self._selector.select(0) if key.fileobj in self._open]:
                for connection in readable:
                    assert isinstance(connection, socket.socket)
                    self._read(connection)
            for connection in ready:
                if connection in self._open:
                    self._answer(connection)

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection, _ = self._listener.accept()
                self._open[connection] = _Exchange()
                self._selector.register(connection, selectors.EVENT_READ)

    def _read(self, connection: socket.socket) -> None:
        exchange, more = self._open[connection], b""
        with contextlib.suppress(ConnectionError):
            more = connection.recv(65536)
        if not more:
            self.cut[exchange.method] += 1
            return self._close(connection)
        exchange.received += more
        if exchange.method or b"\r\n\r\n" not in exchange.received:
            return
        exchange.method, exchange.path, _ = exchange.received.decode().split(" ", 2)
        exchange.due = time.monotonic() + self._random.uniform(0, LONGEST_DELAY_S.get(exchange.method, 0))
        name = exchange.path.rpartition("/")[2]
        if exchange.method == "POST":
            self.sent[name] += 1
            if not exchange.path.startswith("/declined/"):
                self.applied.setdefault(name, len(self.applied))

    def _answer(self, connection: socket.socket) -> None:
        exchange = self._open[connection]
        created = exchange.path.rpartition("/")[2] in self.applied
        status = "200 OK" if created else "422 Declined" if exchange.method == "POST" else "404 Not Found"
        body = json.dumps({"created": created})
        head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        with contextlib.suppress(ConnectionError):
            connection.sendall(f"{head}Connection: close\r\n\r\n{body}".encode())
        self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._open[connection]
        connection.close()
