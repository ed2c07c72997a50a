"""Reads the state of a workspace from the disk and from git, without asking MELRA."""

import os
import stat
import subprocess
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path


class Kind(Enum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"


@dataclass(frozen=True)
class Entry:
    kind: Kind
    mode: int
    # The bytes of a file, or the target of a link.
    content: bytes = b""

    def __repr__(self) -> str:
        return f"{self.kind.value} {self.mode:o} {self.content!r}"


# The entries below a folder, by relative path. Paths are bytes, because some are not UTF-8.
Tree = dict[bytes, Entry]


@dataclass(frozen=True)
class Repository:
    """What a git repository holds, however it is stored. Everything is empty if there is no repository."""

    # Each ref's value, including that of HEAD.
    refs: dict[bytes, bytes] = field(default_factory=dict)
    # The mode and object of each path in the index.
    index: dict[bytes, bytes] = field(default_factory=dict)
    # The commits in the stash, oldest first.
    stashes: tuple[bytes, ...] = ()
    objects: frozenset[bytes] = frozenset()

    @property
    def exists(self) -> bool:
        return b"HEAD" in self.refs


@dataclass(frozen=True)
class State:
    files: Tree
    git_files: Tree
    repository: Repository


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind is Kind.FOLDER


def is_within(path: bytes, folder: bytes) -> bool:
    return path == folder or path.startswith(folder + b"/")


def are_nested(one: bytes, other: bytes) -> bool:
    return is_within(one, other) or is_within(other, one)


def differing_paths(one: Tree, other: Tree) -> list[bytes]:
    return sorted(path for path in one | other if one.get(path) != other.get(path))


def read_tree(folder: Path) -> Tree:
    """Reads everything below a folder, and follows no link."""
    tree: Tree = {}
    pending = [b""]
    while pending:
        parent = pending.pop()
        for name in os.listdir(os.path.join(bytes(folder), parent)):
            path = os.path.join(parent, name)
            tree[path] = _read_entry(os.path.join(bytes(folder), path))
            if is_folder(tree[path]):
                pending.append(path)
    return tree


def _read_entry(path: bytes) -> Entry:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return Entry(Kind.LINK, 0, os.readlink(path))
    if stat.S_ISDIR(mode):
        return Entry(Kind.FOLDER, stat.S_IMODE(mode))
    with open(path, "rb") as file:
        return Entry(Kind.FILE, stat.S_IMODE(mode), file.read())


def run_git(workspace: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
    """Runs git on the workspace's own repository, and never on one above it."""
    env = {"PATH": os.environ["PATH"], "GIT_DIR": ".git", "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *args], cwd=workspace, env=env, capture_output=True)


def read_state(workspace: Path, previous: State | None = None) -> State:
    """Reads the workspace. Git is not asked again if its files are the same as in `previous`."""
    tree = read_tree(workspace)
    git_files = {path: entry for path, entry in tree.items() if is_within(path, b".git")}
    files = {path: entry for path, entry in tree.items() if path not in git_files}
    if previous and previous.git_files == git_files:
        return State(files, git_files, previous.repository)
    return State(files, git_files, _read_repository(workspace, git_files))


def _read_repository(workspace: Path, git_files: Tree) -> Repository:
    if b".git/HEAD" not in git_files:
        return Repository()
    refs = {b"HEAD": git_files[b".git/HEAD"].content.strip()}
    for line in run_git(workspace, "for-each-ref", "--format=%(refname) %(objectname)").stdout.splitlines():
        name, value = line.split()
        refs[name] = value
    index = {}
    for line in run_git(workspace, "ls-files", "--stage", "-z").stdout.split(b"\0")[:-1]:
        value, path = line.split(b"\t", 1)
        index[path] = value
    stash_log = git_files.get(b".git/logs/refs/stash")
    stashes = tuple(line.split()[1] for line in stash_log.content.splitlines()) if stash_log else ()
    objects = run_git(workspace, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").stdout.split()
    return Repository(refs, index, stashes, frozenset(objects))
