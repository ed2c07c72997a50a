"""Stands between MELRA and PostgreSQL, and on request cuts a connection in the middle of a commit."""

import contextlib
import socket
import threading
from collections import deque
from enum import StrEnum
from typing import Self


class Cut(StrEnum):
    TORN = "  with half of it sent"
    UNANSWERED = "  after it landed, before its answer"
    HALF_OPEN = "  the same, unnoticed by the database"


def _is_commit(message: bytes) -> bool:
    """Only the commit of a task names both of these."""
    return b"status/" in message and b"tally/task/" in message


class Relay:
    def __init__(self, database_port: int) -> None:
        self._database = ("127.0.0.1", database_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._orders: deque[tuple[Cut, threading.Event]] = deque()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()

    def cut_next_commit(self, how: Cut) -> threading.Event:
        """The event is set once that has been done."""
        self._orders.append((how, done := threading.Event()))
        return done

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._database) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            muted, answered = threading.Event(), threading.Event()
            answers = threading.Thread(target=_carry_answers, args=(far, near, muted, answered), daemon=True)
            answers.start()
            try:
                while message := near.recv(1 << 20):
                    if not (order := self._order_for(message)):
                        far.sendall(message)
                        continue
                    how, done = order
                    muted.set()
                    far.sendall(message[: len(message) // 2] if how is Cut.TORN else message)
                    if how is not Cut.TORN:
                        # A long commit comes in pieces, and without the rest it gets no answer.
                        answered.wait(1)
                    _hang_up(near)
                    done.set()
                    if how is Cut.HALF_OPEN:
                        # Until MELRA ends its old session, or for about as long as keepalives would take.
                        answers.join(10)
                    return
            finally:
                _hang_up(far)
                answers.join()

    def _order_for(self, message: bytes) -> tuple[Cut, threading.Event] | None:
        try:
            return self._orders.popleft() if self._orders and _is_commit(message) else None
        except IndexError:
            return None


def _carry_answers(far: socket.socket, near: socket.socket, muted: threading.Event, answered: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while answer := far.recv(1 << 20):
            if muted.is_set():
                answered.set()
            else:
                near.sendall(answer)
    _hang_up(near)


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
