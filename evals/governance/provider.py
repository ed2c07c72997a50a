"""A case's own loopback server. It answers as the case says, and writes down what it was sent."""

import contextlib
import errno
import socket
import socketserver
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Self

from evals.mcp import Json

FAULTS = (None, "drop", "hang", "cut", "garbage")


@dataclass
class Reply:
    status: int = 200
    body: str = '{"id": 7, "state": "paid"}'
    headers: dict[str, str] = field(default_factory=dict)
    fault: str | None = None

    def __post_init__(self) -> None:
        if self.fault not in FAULTS:
            raise ValueError(f"unknown fault {self.fault}")


class Provider:
    """Listens on 127.0.0.1, and on ::1 where there is one, since `localhost` may mean either."""

    def __init__(self) -> None:
        self.replies: dict[str, Reply] = {}
        # "METHOD /target", then the body, then the headers that cases care about in brackets.
        self.seen: list[str] = []
        self.ended = threading.Event()
        self._listeners: list[_Listener] = []
        while not self._listeners:
            first = _Listener(self, socket.AF_INET, "127.0.0.1", 0)
            self.port: int = first.socket.getsockname()[1]
            try:
                self._listeners = [first, _Listener(self, socket.AF_INET6, "::1", self.port)]
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    first.server_close()
                else:
                    self._listeners = [first]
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
    daemon_threads = True

    def __init__(self, provider: Provider, family: socket.AddressFamily, host: str, port: int) -> None:
        self.provider, self.address_family = provider, family
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def handle(self) -> None:
        self.raw_requestline = self.rfile.readline()
        if not self.raw_requestline or not self.parse_request():
            self.server.provider.seen.append("(a connection without a request)")
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        noted = [f"[{it}]" for name in ("Authorization", "Idempotency-Key") for it in self.headers.get_all(name, [])]
        self.server.provider.seen.append(" ".join(filter(None, [self.command, self.path, body, *noted])))
        with contextlib.suppress(ConnectionError):
            self._send(self.server.provider.replies.get(f"{self.command} {self.path.partition('?')[0]}", Reply()))

    def _send(self, reply: Reply) -> None:
        if reply.fault == "hang":
            self.server.provider.ended.wait()
        elif reply.fault == "garbage":
            self.wfile.write(b"this is not HTTP\r\n\r\n")
        elif reply.fault != "drop":
            body = reply.body.encode()
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body) + (reply.fault == "cut")))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_: object) -> None:
        pass
