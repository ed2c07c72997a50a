"""The pool of `melra` processes that share one home or one database. Servers that die are replaced."""

import contextlib
import os
import random
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from evals.crash import processes
from evals.crash.findings import Findings, Violation
from evals.installation import Installation, wait_for
from evals.mcp import McpServer, ServerExitedError

SERVERS = 3


@dataclass(eq=False)
class PoolMember:
    """One `melra` process in the pool: a server, or a command."""

    process: subprocess.Popen[bytes]
    # The connection to the process, or `None` if the process is a command.
    server: McpServer | None
    # The first argument of `melra`.
    command: str
    is_initialized: bool = False
    killed: bool = False
    # True if the process was up during an outage. It may have lost its database session, and then it must exit.
    saw_outage: bool = False


class ProcessPool:
    """Keeps `SERVERS` servers running, and tracks the commands that run beside them.

    Hold `lock` to signal a member. Meanwhile no process is started or reaped, so a pid cannot be reused.
    """

    def __init__(self, installation: Installation, findings: Findings) -> None:
        self.lock = threading.RLock()
        self.members: list[PoolMember] = []
        # While a fault is in force, the store may refuse to open or to answer.
        self.store_may_fail = False
        self._in_outage = False
        self._installation = installation
        self._findings = findings
        self._closing = threading.Event()
        self._supervisors = [threading.Thread(target=self._supervise_server, daemon=True) for _ in range(SERVERS)]

    def start(self) -> None:
        for supervisor in self._supervisors:
            supervisor.start()

    def close(self) -> None:
        with self.lock:
            self._closing.set()
            self.kill(*self.members)
        for supervisor in self._supervisors:
            supervisor.join()

    def servers(self) -> list[McpServer]:
        """Returns the servers that have finished their handshake and have not been killed."""
        return [
            member.server
            for member in list(self.members)
            if member.server and member.is_initialized and not member.killed
        ]

    def any_server(self, rng: random.Random) -> McpServer:
        return rng.choice(wait_for("a server is up", self.servers))

    def holds_store(self, member: PoolMember) -> bool:
        """Returns whether the member has the log open, as no guest in the pool does."""
        log = f"{self._installation.home}/store/log/"
        return any(file.startswith(log) for file in processes.open_files(member.process.pid))

    def holder(self) -> PoolMember | None:
        """Returns the member that has the store open, if there is one."""
        return next((member for member in list(self.members) if self.holds_store(member)), None)

    def holding_server(self) -> PoolMember | None:
        """Returns the store's holder if it is a server, and not a command."""
        holder = self.holder()
        return holder if holder and holder.server else None

    def pruner(self) -> PoolMember | None:
        """Returns the member that is running `melra prune`, if there is one."""
        return next((member for member in list(self.members) if member.command == "prune"), None)

    def kill(self, *members: PoolMember) -> None:
        """Kills the members and waits for their deaths. All are stopped first, so none can react to another's death."""
        with self.lock:
            for member in members:
                os.kill(member.process.pid, signal.SIGSTOP)
            for member in members:
                member.killed = True
                os.kill(member.process.pid, signal.SIGKILL)
            for member in members:
                processes.await_exit(member.process.pid)
                self.members.remove(member)

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        """Marks each process that is up at any time during the block as one that may lose its database session."""
        with self.lock:
            self._in_outage = True
            for member in self.members:
                member.saw_outage = True
        try:
            yield
        finally:
            self._in_outage = False

    def command(self, *args: str) -> tuple[int, str, str]:
        """Runs a `melra` command that may be killed, and returns its exit code, stdout and stderr."""
        installation = self._installation
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            with self.lock:
                argv = [str(installation.melra), *args]
                env = installation.process_env()
                null = subprocess.DEVNULL
                process = subprocess.Popen(
                    argv, env=env, cwd=installation.workspace, stdin=null, stdout=stdout, stderr=stderr
                )
                member = PoolMember(process, None, args[0])
                self.members.append(member)
            self._await_and_reap(member)
            stdout.seek(0)
            stderr.seek(0)
            return process.returncode, stdout.read(), stderr.read()

    @contextlib.contextmanager
    def all_down(self) -> Iterator[None]:
        """Kills every member, and starts none until the block ends."""
        with self.lock:
            self.kill(*self.members)
            processes.kill_background_recovery(self._installation.workspace)
            yield

    def _supervise_server(self) -> None:
        """Runs one server after another until the pool closes, and reports any exit that nothing explains."""
        installation = self._installation
        while True:
            with self.lock:
                if self._closing.is_set():
                    return
                server = McpServer(
                    [str(installation.melra), "serve"],
                    installation.process_env(),
                    installation.workspace,
                    installation.log,
                )
                member = PoolMember(server.process, server, "serve", saw_outage=self._in_outage)
                self.members.append(member)
            with contextlib.suppress(ServerExitedError):
                server.initialize()
                member.is_initialized = True
            self._await_and_reap(member)
            code = server.close()
            if code != -signal.SIGKILL or not member.killed:
                excused = code == 1 and (member.saw_outage or (self.store_may_fail and not member.is_initialized))
                last_log_line = installation.log.read_text().splitlines()[-1:]
                excused |= code == 1 and processes.blames_a_stopped_child("".join(last_log_line))
                self._findings.require(
                    excused, Violation.UNEXPECTED_EXIT, f"a server exited with {code}: {last_log_line}"
                )
                self._closing.wait(0.1)

    def _await_and_reap(self, member: PoolMember) -> None:
        """Waits for a member to exit, then reaps it and removes it from the pool."""
        processes.await_exit(member.process.pid)
        with self.lock:
            member.process.wait()
            if member in self.members:
                self.members.remove(member)
