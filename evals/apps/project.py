"""The git project in which the hooks are tried, with a remote that counts the pushes that reach it."""

import subprocess
from pathlib import Path

from evals.apps.own_tools import Edit
from evals.installation import Installation
from evals.undo.state import Tree, read_state

SOURCE = "src/app.py"
MIGRATION = "migrations/1.sql"
# This file is not tracked, so git could not bring it back.
NOTES = "NOTES.txt"
PUSH = "git push origin main"


class Project:
    """Creates the project, with a commit that the remote lacks, and reads its state without asking MELRA."""

    def __init__(self, installation: Installation) -> None:
        self.folder = installation.workspace
        self._remote = installation.root / "remote.git"
        self._env = {"PATH": installation.env["PATH"], "HOME": str(installation.root)}
        self.source_edit = Edit(self.folder / SOURCE, "price = 1", "price = 2")
        self.migration_edit = Edit(self.folder / MIGRATION, "create table a;", "create table b;")
        for edit in (self.source_edit, self.migration_edit):
            edit.file.parent.mkdir()
            edit.file.write_text(f"{edit.old}\n")
        self._git("init", "--bare", self._remote)
        self._git("--git-dir", self._remote, "config", "core.logAllRefUpdates", "true")
        self._git("init", "--initial-branch", "main")
        self._git("remote", "add", "origin", self._remote)
        self._git("add", ".")
        self.commit()
        (self.folder / NOTES).write_text("mine\n")

    def commit(self) -> None:
        """Makes a commit, so that a further push has something to send."""
        author = ["-c", "user.name=Person", "-c", "user.email=person@example.invalid"]
        self._git(*author, "commit", "--allow-empty", "--message", "Work")

    def count_pushes(self) -> int:
        log = self._remote / "logs/refs/heads/main"
        return len(log.read_text().splitlines()) if log.exists() else 0

    def read_files(self) -> Tree:
        return read_state(self.folder).files

    def _git(self, *arguments: str | Path) -> None:
        subprocess.run(["git", *arguments], cwd=self.folder, env=self._env, capture_output=True, check=True)
