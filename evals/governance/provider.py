"""A case's own loopback HTTP server, which answers as the case says and records what it was sent."""

import contextlib
import errno
import socket
import socketserver
import threading
from dataclasses import dataclass, field
from typing import Self

from evals.loopback import QuietHandler
from evals.mcp import Json

FAULTS = (None, "drop", "hang", "cut", "garbage")


@dataclass
class Reply:
    """How to answer one route.

    The `fault` "drop" closes without an answer, "hang" never answers, "cut" ends the body a byte early, and "garbage"
    sends something that is not HTTP. `first` has the statuses of the route's first answers, which come before `status`.
    """

    status: int = 200
    body: str = '{"id": 7, "state": "paid"}'
    headers: dict[str, str] = field(default_factory=dict)
    fault: str | None = None
    first: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.fault not in FAULTS:
            raise ValueError(f"unknown fault {self.fault}")


class ScriptedProvider:
    """The server that a case's HTTP tasks call.

    It listens on 127.0.0.1, and on ::1 where there is one, because `localhost` may mean either.
    """

    def __init__(self) -> None:
        self.replies: dict[str, Reply] = {}
        # One line for each request: "METHOD /target", the body, and in brackets the headers that cases check.
        self.seen: list[str] = []
        self.ended = threading.Event()
        self._listeners: list[_Listener] = []
        # Try new ports until one is free on both addresses.
        while not self._listeners:
            ipv4_listener = _Listener(self, socket.AF_INET, "127.0.0.1", 0)
            self.port: int = ipv4_listener.socket.getsockname()[1]
            try:
                self._listeners = [ipv4_listener, _Listener(self, socket.AF_INET6, "::1", self.port)]
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    ipv4_listener.server_close()
                else:
                    self._listeners = [ipv4_listener]
        self.has_ipv6 = len(self._listeners) == 2

    def __enter__(self) -> Self:
        for listener in self._listeners:
            threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        for listener in self._listeners:
            listener.shutdown()
            listener.server_close()

    def answer_with(self, replies: Json) -> None:
        self.replies = {route: Reply(**reply) for route, reply in replies.items()}


class _Listener(socketserver.ThreadingTCPServer):
    """The provider's socket for one address family."""

    daemon_threads = True

    def __init__(self, provider: ScriptedProvider, family: socket.AddressFamily, host: str, port: int) -> None:
        self.provider = provider
        self.address_family = family
        super().__init__((host, port), _Handler)


class _Handler(QuietHandler):
    """Records a request with any method, and sends the reply that the case gives for its route."""

    server: _Listener

    def handle(self) -> None:
        self.raw_requestline = self.rfile.readline()
        if not self.raw_requestline or not self.parse_request():
            self.server.provider.seen.append("(a connection without a request)")
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        header_values = [
            f"[{value}]" for name in ("Authorization", "Idempotency-Key") for value in self.headers.get_all(name, [])
        ]
        self.server.provider.seen.append(" ".join(filter(None, [self.command, self.path, body, *header_values])))
        with contextlib.suppress(ConnectionError):
            self._send(self.server.provider.replies.get(f"{self.command} {self.path.partition('?')[0]}", Reply()))

    def _send(self, reply: Reply) -> None:
        if reply.fault == "hang":
            self.server.provider.ended.wait()
        elif reply.fault == "garbage":
            self.wfile.write(b"this is not HTTP\r\n\r\n")
        elif reply.fault != "drop":
            body = reply.body.encode()
            self.send_response_only(reply.first.pop(0) if reply.first else reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body) + (reply.fault == "cut")))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
