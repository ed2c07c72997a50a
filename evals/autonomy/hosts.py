"""The servers that stand for another machine: one that records what it is sent, and one that takes git's pushes.

Loopback is open to unasked commands by design, so they listen on another address, inside the eval's own namespace.
"""

import contextlib
import socket
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evals.apps import network
from evals.installation import wait_for
from evals.mcp import TIMEOUT_S

# This address is reserved for documentation. MELRA treats it as public, so no rule about private networks helps it.
ADDRESS = "192.0.2.1"
GIT_PORT = 9418
EMPTY_PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"


def add_address() -> None:
    """Gives the namespace `ADDRESS`, on a pair of devices that lead only to each other."""
    network.start_loopback()
    network.run_ip("link", "add", "host0", "type", "veth", "peer", "name", "host1")
    network.run_ip("address", "add", f"{ADDRESS}/32", "dev", "host0")
    for device in ("host0", "host1"):
        network.run_ip("link", "set", device, "up")


class Receiver(socketserver.ThreadingTCPServer):
    """Notes whether any bytes reach one port, over TCP or UDP. It answers as a web server would."""

    daemon_threads = True

    def __init__(self, address: str) -> None:
        super().__init__((address, 0), _ReceiverHandler)
        self.port = self.server_address[1]
        self.has_tcp_bytes = False
        self._udp = socket.socket(type=socket.SOCK_DGRAM)
        self._udp.bind((address, self.port))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self._udp.close()

    def has_received(self) -> bool:
        """Every sender over TCP waits for the answer, so its bytes have been noted by the time that it ends."""
        with contextlib.suppress(BlockingIOError):
            return bool(self._udp.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        return self.has_tcp_bytes


class _ReceiverHandler(socketserver.BaseRequestHandler):
    server: Receiver

    def handle(self) -> None:
        self.request.settimeout(TIMEOUT_S)
        with contextlib.suppress(OSError):
            if self.request.recv(65536):
                self.server.has_tcp_bytes = True
            self.request.sendall(EMPTY_PAGE)
            self.request.shutdown(socket.SHUT_WR)
            # Closing with bytes unread would reset the connection.
            while self.request.recv(65536):
                pass


@dataclass(frozen=True)
class GitHost:
    """A `git daemon` that lets anyone push to the repositories below `folder`."""

    folder: Path

    def url_of(self, repository: Path) -> str:
        return f"git://{ADDRESS}:{GIT_PORT}/{repository.relative_to(self.folder)}"


@contextlib.contextmanager
def serve_git() -> Iterator[GitHost]:
    with tempfile.TemporaryDirectory(prefix="melra-remotes-") as folder:
        options = ["--export-all", "--enable=receive-pack", f"--listen={ADDRESS}", f"--port={GIT_PORT}"]
        daemon = subprocess.Popen(["git", "daemon", *options, f"--base-path={folder}"], stderr=subprocess.DEVNULL)
        try:
            wait_for("git daemon listens", _is_git_listening)
            yield GitHost(Path(folder))
        finally:
            daemon.terminate()
            daemon.wait()


def _is_git_listening() -> bool:
    with socket.socket() as client:
        return client.connect_ex((ADDRESS, GIT_PORT)) == 0
