"""The project in the workspace: how it is made, how a person edits it, and what is in it, read without MELRA."""

import hashlib
import os
import random
import stat
import subprocess
from pathlib import Path

from evals.installation import Installation

PACKAGES = 6
FILES_PER_PACKAGE = 30
# Together these files are more than one commit of a snapshot holds, and each has more than one chunk.
LARGE_FILES = 2
LARGE_FILE_BYTES = 1_100_000
SHARED_TEXT = "".join(f"line {number}\n" for number in range(40))
TEMPORARY_PREFIX = ".melra-"
# An undo keeps git's objects, and restores refs and the index by value. So git itself is asked about these.
COMPARED_BY_VALUE = (".git/objects/", ".git/refs/", ".git/packed-refs", ".git/index")
GIT_QUERIES = [["for-each-ref"], ["ls-files", "--stage"]]

# By path, the mode and the content of what is there. A git query's output is under its command line.
ProjectState = dict[str, str]


def describe_file(mode: int, content: bytes) -> str:
    return f"{stat.filemode(mode)} {hashlib.sha256(content).hexdigest()[:16]}"


def differences(found: ProjectState, expected: ProjectState) -> list[str]:
    paths = sorted(path for path in found | expected if found.get(path) != expected.get(path))
    return [f"{path} is {found.get(path, 'absent')}, not {expected.get(path, 'absent')}" for path in paths]


def without_temporary_files(state: ProjectState) -> ProjectState:
    return {path: entry for path, entry in state.items() if not Path(path).name.startswith(TEMPORARY_PREFIX)}


class Project:
    """A seeded git repository with tracked, untracked and ignored files, links, empty folders and odd names."""

    def __init__(self, installation: Installation, rng: random.Random, with_large_files: bool) -> None:
        self._installation = installation
        self.root = installation.workspace
        # The command changes what is in these folders, but never removes them.
        self.packages = [self.root / f"package{number}" for number in range(PACKAGES)]
        # The command's links lead here, so a restore that followed one would leave a trace.
        self._outside = installation.root / "outside"
        self._outside.mkdir()

        for package in self.packages:
            self._fill_package(package, rng)
        (self.root / "shared.txt").write_text(SHARED_TEXT)
        (self.root / ".gitignore").write_text(".env\n*.bin\n")
        self._create_repository()
        (self.root / ".env").write_text("MODE=local\n")
        for package in rng.sample(self.packages, LARGE_FILES if with_large_files else 0):
            (package / "data.bin").write_bytes(rng.randbytes(LARGE_FILE_BYTES))

    def _fill_package(self, package: Path, rng: random.Random) -> None:
        (package / "empty").mkdir(parents=True)
        (package / "nested/deeper").mkdir(parents=True)
        names = [f"file{number}" for number in range(FILES_PER_PACKAGE)]
        for name in [*names, "nested/a", "nested/deeper/b", "-two words\n", os.fsdecode(b"latin-\xe9")]:
            (package / name).write_text(rng.randbytes(rng.randrange(600)).hex("\n", 30))
            (package / name).chmod(rng.choice([0o644, 0o600, 0o755]))
        (package / "link").symlink_to("file0")
        (package / "dangling").symlink_to("nowhere")

    def _create_repository(self) -> None:
        self.git("init", "-b", "main", "--template=")
        self.git("config", "user.name", "Ana")
        self.git("config", "user.email", "ana@a.test")
        self.git("config", "maintenance.auto", "false")
        self.git("add", "shared.txt", ".gitignore", "package0", "package2")
        self.git("commit", "-m", "First")
        self.git("branch", "topic")
        (self.root / "shared.txt").write_text("stashed\n")
        self.git("stash")

    def git(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["git", *args], cwd=self.root, env=self._installation.env, capture_output=True, check=check
        )

    def read_state(self) -> ProjectState:
        state = {}
        for top in (self.root, self._outside):
            for folder, folders, files in os.walk(top):
                for name in folders + files:
                    path = Path(folder, name)
                    key = os.path.relpath(path, self.root)
                    is_leftover = name.startswith(TEMPORARY_PREFIX) or name.endswith(".lock")
                    if is_leftover or not key.startswith(COMPARED_BY_VALUE):
                        state[key] = _describe(path)
        for query in GIT_QUERIES:
            answer = self.git(*query, check=False)
            state[" ".join(["git", *query])] = hashlib.sha256(answer.stdout + answer.stderr).hexdigest()[:16]
        return state

    def edit_as_person(self) -> ProjectState:
        """Edits a file that the command edited too, and adds one. Returns what an undo must leave at their paths."""
        shared = self.root / "shared.txt"
        shared.write_text(_with_persons_line(shared.read_text()))
        notes = self.packages[0] / "the person's notes"
        notes.write_text("mine\n")
        return {
            "shared.txt": describe_file(shared.stat().st_mode, _with_persons_line(SHARED_TEXT).encode()),
            os.path.relpath(notes, self.root): _describe(notes),
        }


def _with_persons_line(text: str) -> str:
    return text.replace("line 30\n", "the person's line\n")


def _describe(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"a link to {os.readlink(path)}"
    return describe_file(mode, path.read_bytes()) if stat.S_ISREG(mode) else stat.filemode(mode)
