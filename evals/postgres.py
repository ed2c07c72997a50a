"""A scratch PostgreSQL cluster on loopback, with the server's default durability."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from evals.mcp import TIMEOUT_S

NOBODY_ID = 65534


def _find_programs() -> Path:
    """Returns the folder of PostgreSQL's server programs, which Debian keeps off the PATH."""
    initdb = max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=shutil.which("initdb"))
    if not initdb:
        raise RuntimeError("this needs PostgreSQL's server; on Debian: apt-get install postgresql")
    return Path(initdb).resolve().parent


class Cluster:
    """A temporary PostgreSQL server. A `with` block starts it, then stops it and removes its files."""

    def __init__(self) -> None:
        self._programs = _find_programs()
        self._database_numbers = itertools.count()
        self._scratch = tempfile.TemporaryDirectory(prefix="melra-postgres-")
        # PostgreSQL refuses to run as root.
        self._user = NOBODY_ID if os.geteuid() == 0 else None
        if self._user:
            os.chown(self._scratch.name, NOBODY_ID, NOBODY_ID)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def __enter__(self) -> Self:
        self._run("initdb", "-D", "data", "-U", "melra", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if Path(self._scratch.name, "data/postmaster.pid").exists():
            self.stop()
        self._scratch.cleanup()

    def start(self) -> None:
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", f"-h 127.0.0.1 -p {self.port} -k ''", "start")

    def stop(self, mode: str = "immediate") -> None:
        """Stops the server. After an `immediate` stop, the next start recovers as it would from a crash."""
        self._run("pg_ctl", "-D", "data", "-w", "-m", mode, "stop")

    def new_database(self, port: int | None = None) -> str:
        """Creates a database and returns its URL. Pass a relay's `port` for a URL that goes through the relay."""
        name = f"fleet{next(self._database_numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "melra", name)
        return f"postgresql://melra@127.0.0.1:{port or self.port}/{name}"

    def _run(self, program: str, *args: str) -> None:
        completed = subprocess.run(
            [self._programs / program, *args],
            cwd=self._scratch.name,
            env={"PATH": os.defpath},
            user=self._user,
            group=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if completed.returncode:
            raise RuntimeError(f"{program} failed: {completed.stderr}")
