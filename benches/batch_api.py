"""The API of the batch benchmark. It parses HTTP by itself, so that it takes little of the measured time."""

import asyncio
import json
import re
import socket
import threading
from typing import Self, cast

PAGE_SIZE = 1000
# One item in this many answers its first request with 503.
FLAKY_EVERY = 20
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class BatchApi:
    """Serves `GET /items?page=N` and `POST /do` on loopback during a `with` block, and counts each item's effects."""

    def __init__(self, size: int) -> None:
        self._requests = [0] * size
        self._effects = [0] * size
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        listening = self._loop.create_server(lambda: _Connection(self), sock=self._listener, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()

    def check_each_item_applied_once(self) -> None:
        if wrong := [item for item, effects in enumerate(self._effects) if effects != 1]:
            first = wrong[0]
            raise RuntimeError(f"{len(wrong)} items were not applied once: item {first}, {self._effects[first]} times")

    def answer(self, target: bytes, body: bytes) -> tuple[bytes, bytes]:
        """Returns the status and the body of the answer to a request."""
        if target != b"/do":
            return b"200 OK", self._page(int(target.rpartition(b"=")[2]))
        item = json.loads(body)["id"]
        self._requests[item] += 1
        if item % FLAKY_EVERY == 0 and self._requests[item] == 1:
            return b"503 Service Unavailable", b"{}"
        self._effects[item] += 1
        return b"201 Created", body

    def _page(self, number: int) -> bytes:
        size = len(self._effects)
        ids = range(number * PAGE_SIZE, min((number + 1) * PAGE_SIZE, size))
        items = [{"id": item, "name": f"Item number {item}"} for item in ids]
        return json.dumps({"items": items, "last": ids.stop == size}).encode()


class _Connection(asyncio.Protocol):
    """One HTTP/1.1 connection, whose client waits for each answer before it sends the next request."""

    def __init__(self, api: BatchApi) -> None:
        self._api = api
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, separator, body = self._received.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if not separator or (length and len(body) < int(length[1])):
            return
        self._received = b""
        status, answer = self._api.answer(head.split(b" ", 2)[1], body)
        headers = b"content-type: application/json\r\ncontent-length: %d" % len(answer)
        self._transport.write(b"HTTP/1.1 %s\r\n%s\r\n\r\n%s" % (status, headers, answer))
