"""A scratch PostgreSQL cluster on loopback, with the server's default durability."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from evals.mcp import PATIENCE_S

NOBODY = 65534


def _programs() -> Path:
    """Debian keeps the server's programs off the path."""
    found = max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=shutil.which("initdb"))
    if not found:
        raise RuntimeError("this needs PostgreSQL's server; on Debian: apt-get install postgresql")
    return Path(found).resolve().parent


class Cluster:
    """Use it in a `with`, which stops the server and removes its files."""

    def __init__(self) -> None:
        self._programs, self._numbers = _programs(), itertools.count()
        self._scratch = tempfile.TemporaryDirectory(prefix="melra-postgres-")
        # PostgreSQL refuses to run as root.
        self._user = NOBODY if os.geteuid() == 0 else None
        if self._user:
            os.chown(self._scratch.name, NOBODY, NOBODY)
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
        """After an `immediate` stop, the next start recovers as from a crash."""
        self._run("pg_ctl", "-D", "data", "-w", "-m", mode, "stop")

    def new_database(self, port: int | None = None) -> str:
        """Its URL, which leads through a relay if that one's `port` is given."""
        name = f"fleet{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "melra", name)
        return f"postgresql://melra@127.0.0.1:{port or self.port}/{name}"

    def _run(self, program: str, *words: str) -> None:
        ran = subprocess.run(
            [self._programs / program, *words],
            cwd=self._scratch.name,
            env={"PATH": os.defpath},
            user=self._user,
            group=self._user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        if ran.returncode:
            raise RuntimeError(f"{program} failed: {ran.stderr}")
