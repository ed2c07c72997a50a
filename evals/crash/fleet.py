"""The `melra` processes of one home, or of one database. Servers that die are replaced."""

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
from evals.mcp import GoneError, Server
from evals.site import Site, wait_for

SERVERS = 3


@dataclass(eq=False)
class Member:
    process: subprocess.Popen[bytes]
    # None for a command.
    server: Server | None
    greeted: bool = False
    killed: bool = False
    # It may have lost its session with the database, and then must exit.
    cut_off: bool = False


class Fleet:
    """Hold `lock` to signal a member: meanwhile none is started, and none is reaped, so a pid cannot be reused."""

    def __init__(self, site: Site, findings: Findings) -> None:
        self.lock = threading.RLock()
        self.members: list[Member] = []
        # While a fault is in force, the store may refuse to open or to answer.
        self.store_may_fail = False
        self._in_outage = False
        self._site, self._findings = site, findings
        self._closing = threading.Event()
        self._keepers = [threading.Thread(target=self._keep_server, daemon=True) for _ in range(SERVERS)]

    def start(self) -> None:
        for keeper in self._keepers:
            keeper.start()

    def close(self) -> None:
        with self.lock:
            self._closing.set()
            self.kill(*self.members)
        for keeper in self._keepers:
            keeper.join()

    def servers(self) -> list[Server]:
        return [each.server for each in list(self.members) if each.server and each.greeted and not each.killed]

    def any_server(self, chance: random.Random) -> Server:
        return chance.choice(wait_for("a server is up", self.servers))

    def holds_store(self, member: Member) -> bool:
        return str(self._site.home / "store/sled/db") in processes.open_files(member.process.pid)

    def holder(self) -> Member | None:
        return next((member for member in list(self.members) if self.holds_store(member)), None)

    def kill(self, *members: Member) -> None:
        """Returns once they are dead. None of them outlives another for long enough to react."""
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
        """Whoever is up at any time during the block may lose its session."""
        with self.lock:
            self._in_outage = True
            for member in self.members:
                member.cut_off = True
        try:
            yield
        finally:
            self._in_outage = False

    def command(self, *words: str) -> tuple[int, str, str]:
        """Runs a command that may be killed. Gives its exit code, stdout and stderr."""
        site = self._site
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            with self.lock:
                argv, env, null = [str(site.melra), *words], site.process_env(), subprocess.DEVNULL
                process = subprocess.Popen(argv, env=env, cwd=site.workspace, stdin=null, stdout=out, stderr=err)
                self.members.append(member := Member(process, None))
            self._outlive(member)
            out.seek(0)
            err.seek(0)
            return process.returncode, out.read(), err.read()

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        """Kills every member, and starts none until the block ends."""
        with self.lock:
            self.kill(*self.members)
            yield

    def _keep_server(self) -> None:
        site = self._site
        while True:
            with self.lock:
                if self._closing.is_set():
                    return
                server = Server([str(site.melra), "serve"], site.process_env(), site.workspace, site.log)
                self.members.append(member := Member(server.process, server, cut_off=self._in_outage))
            with contextlib.suppress(GoneError):
                server.greet()
                member.greeted = True
            self._outlive(member)
            code = server.close()
            if code != -signal.SIGKILL or not member.killed:
                excused = code == 1 and (member.cut_off or (self.store_may_fail and not member.greeted))
                said = site.log.read_text().splitlines()[-1:]
                self._findings.require(excused, Violation.UNOPENED, f"a server exited with {code}: {said}")
                self._closing.wait(0.1)

    def _outlive(self, member: Member) -> None:
        processes.await_exit(member.process.pid)
        with self.lock:
            member.process.wait()
            if member in self.members:
                self.members.remove(member)
