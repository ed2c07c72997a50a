"""A saved format-1 home, and the installation into which it is restored.

A saved home is a folder with `home/`, `workspace/` and `expected.json`, which says what the released version showed.
"""

import fcntl
import json
import shutil
from pathlib import Path

from evals.installation import Installation
from evals.mcp import Json

# Tasks are bound to the path of their workspace, so every saved home is used with this one.
WORKSPACE = Path("/tmp/melra-format-1-workspace")


class FixedInstallation(Installation):
    """An installation whose workspace is `WORKSPACE`. It holds a lock, so only one at a time exists on a machine."""

    def __init__(self, melra: Path) -> None:
        super().__init__(melra)
        self._lock = WORKSPACE.with_suffix(".lock").open("a")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        shutil.rmtree(WORKSPACE, ignore_errors=True)
        WORKSPACE.mkdir()
        self.workspace = WORKSPACE
        self.env["MELRA_WORKSPACE"] = str(WORKSPACE)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        shutil.rmtree(WORKSPACE)
        self._lock.close()

    def save(self, folder: Path) -> None:
        """Copies the home and the workspace into `folder`. No process may be running."""
        shutil.copytree(self.home, folder / "home", ignore=shutil.ignore_patterns("run"))
        shutil.copytree(self.workspace, folder / "workspace")

    def restore(self, folder: Path) -> None:
        shutil.copytree(folder / "home", self.home)
        shutil.copytree(folder / "workspace", self.workspace, dirs_exist_ok=True)

    def is_format_1(self) -> bool:
        return (self.home / "store/format").read_text().startswith("melra store format 1\n")


def read_expected(folder: Path) -> Json:
    return json.loads((folder / "expected.json").read_text())
