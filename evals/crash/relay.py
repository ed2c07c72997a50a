"""A TCP relay between MELRA and PostgreSQL, which on request cuts a connection in the middle of a commit."""

import contextlib
import socket
import threading
from collections import deque
from enum import StrEnum
from typing import Self


class Cut(StrEnum):
    """A way to cut a connection during a commit. Each value is the label of a row in the report."""

    TORN = "  with half of it sent"
    UNANSWERED = "  after it landed, before its answer"
    HALF_OPEN = "  the same, unnoticed by the database"


def _is_commit(message: bytes) -> bool:
    """Returns whether a message is the commit of a task, which alone names both of these keys."""
    return b"status/" in message and b"tally/task/" in message


class Relay:
    """Forwards connections from `port` to the database, during a `with` block."""

    def __init__(self, database_port: int) -> None:
        self._database_address = ("127.0.0.1", database_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._pending_cuts: deque[tuple[Cut, threading.Event]] = deque()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut_down(self._listener)
        self._listener.close()

    def cut_next_commit(self, cut: Cut) -> threading.Event:
        """Asks for the next commit to be cut, and returns an event that is set once it has been."""
        done = threading.Event()
        self._pending_cuts.append((cut, done))
        return done

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._forward_requests, args=(client,), daemon=True).start()

    def _forward_requests(self, client: socket.socket) -> None:
        """Forwards one client's messages to the database, until the client closes or its connection is cut."""
        with client, contextlib.suppress(OSError), socket.create_connection(self._database_address) as database:
            for connection in (client, database):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            muted = threading.Event()
            answered = threading.Event()
            answers = threading.Thread(target=_forward_answers, args=(database, client, muted, answered), daemon=True)
            answers.start()
            try:
                while message := client.recv(1 << 20):
                    if not (pending_cut := self._take_cut(message)):
                        database.sendall(message)
                        continue
                    cut, done = pending_cut
                    muted.set()
                    database.sendall(message[: len(message) // 2] if cut is Cut.TORN else message)
                    if cut is not Cut.TORN:
                        # A long commit comes in pieces, and without the rest it gets no answer.
                        answered.wait(1)
                    _shut_down(client)
                    done.set()
                    if cut is Cut.HALF_OPEN:
                        # Keep the database's side open until MELRA ends its old session, or for about as long as
                        # keepalives would take.
                        answers.join(10)
                    return
            finally:
                _shut_down(database)
                answers.join()

    def _take_cut(self, message: bytes) -> tuple[Cut, threading.Event] | None:
        """Takes the oldest requested cut, if there is one and `message` is a commit."""
        try:
            return self._pending_cuts.popleft() if self._pending_cuts and _is_commit(message) else None
        except IndexError:
            return None


def _forward_answers(
    database: socket.socket, client: socket.socket, muted: threading.Event, answered: threading.Event
) -> None:
    """Forwards the database's answers to the client. Once `muted` is set, drops them and sets `answered`."""
    with contextlib.suppress(OSError):
        while answer := database.recv(1 << 20):
            if muted.is_set():
                answered.set()
            else:
                client.sendall(answer)
    _shut_down(client)


def _shut_down(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
