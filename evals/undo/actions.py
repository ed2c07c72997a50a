"""Draws random commands and file operations that fit the workspace as it is."""

import base64
import itertools
import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evals.mcp import Json
from evals.undo.state import Kind, Repository, Tree, are_nested, is_folder

PLAIN_NAMES = [b"a.txt", b"b.py", b"c", b"src", b"lib", b"docs"]
IGNORED_NAMES = [b"debug.log", b"ignored"]
ODD_NAMES = [b"two words", b"new\nline", b"-rf", b"--help", b'q"uo\\te*', "é日本".encode(), b"caf\xe9", b"\xff\xfe"]
NAMES = PLAIN_NAMES + IGNORED_NAMES + ODD_NAMES
# The owner keeps every right that the eval needs, so that it does the same for root and for anybody else.
FILE_MODES = [0o644, 0o755, 0o600, 0o664]
FOLDER_MODES = [0o755, 0o700, 0o775]
GIT = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@a.test", "-c", "maintenance.auto=false"]
GIT_INIT = [*GIT, "init", "-b", "main", "--template="]


@dataclass(frozen=True)
class Edit:
    """Python statements that change the workspace, and the paths at or below which they do so."""

    paths: list[bytes]
    statements: list[str]


def is_utf8(path: bytes) -> bool:
    return path.decode(errors="replace").encode() == path


def python_command(statements: list[str]) -> list[str]:
    """Returns a command that runs the statements. Its arguments are ASCII, whatever names it uses."""
    return ["python3", "-ISc", "; ".join(["import os", *statements])]


def _write(path: bytes, content: bytes) -> str:
    return f"open({path!r}, 'wb').write({content!r})"


def _remove(tree: Tree, path: bytes) -> list[str]:
    doomed = sorted((other for other in tree if other == path or other.startswith(path + b"/")), reverse=True)
    return [f"os.{'rmdir' if is_folder(tree[other]) else 'unlink'}({other!r})" for other in doomed]


class ActionMaker:
    """Every line that it writes is new, and has the same length, so that many edits keep a file's size."""

    def __init__(self, rng: random.Random, outside: Path) -> None:
        self._rng = rng
        self._outside = bytes(outside)
        self._numbers = itertools.count()

    def first_files(self) -> list[str]:
        statements = ["os.makedirs('src/lib')", "os.mkdir('docs')", _write(b".gitignore", b"*.log\nignored\n")]
        for path in [b"a.txt", b"src/b.py", b"src/lib/c", b"debug.log", b"src/" + self._rng.choice(ODD_NAMES)]:
            statements.append(_write(path, self._text(12)))
        return python_command(statements)

    def file_command(self, tree: Tree) -> list[str]:
        """Returns a command that makes a few changes, none of which touches another's paths."""
        makers: dict[Callable[[Tree], Edit | None], int] = {
            self._edit_lines: 14,
            self._create: 4,
            self._replace: 2,
            self._delete: 2,
            self._rename: 2,
            self._chmod: 2,
        }
        wanted = self._rng.choice([1, 1, 2, 3])
        edits: list[Edit] = []
        for make in self._rng.choices(list(makers), list(makers.values()), k=20):
            edit = make(tree)
            taken = [path for earlier in edits for path in earlier.paths]
            if edit and not any(are_nested(path, other) for path in edit.paths for other in taken):
                edits.append(edit)
            if len(edits) == wanted:
                break
        return python_command([statement for edit in edits for statement in edit.statements])

    def file_operation(self, tree: Tree) -> Json:
        """Returns a `file` operation. JSON cannot name a path that is not UTF-8, but a folder may hold one."""
        tree = {path: entry for path, entry in tree.items() if is_utf8(path)}
        action = self._rng.choice(["write", "edit", "edit", "edit", "move", "delete", "mkdir"])
        free = self._free_path(tree, [name for name in NAMES if is_utf8(name)])
        if self._rng.random() < 0.3:
            free += b"/docs"
        existing = self._choose_path(tree)
        text_file = self._choose_text_file(tree)
        fields: Json
        if action == "edit" and text_file and tree[text_file].content:
            old = self._rng.choice(tree[text_file].content.splitlines()).decode()
            fields = {"path": text_file.decode(), "edits": [{"old": old, "new": self._line().decode()}]}
        elif action == "move" and existing and not are_nested(existing, free):
            fields = {"path": existing.decode(), "destination": free.decode()}
        elif action == "delete" and existing:
            fields = {"path": existing.decode(), "recursive": True}
        elif action == "mkdir":
            fields = {"path": free.decode(), "recursive": True}
        else:
            action = "write"
            path = self._rng.choice([free, self._choose_path(tree, Kind.FILE) or free])
            content = base64.b64encode(self._content()).decode()
            fields = {"path": path.decode(), "content": content, "encoding": "base64"}
        return {"kind": "file", "action": action, **fields}

    def git_command(self, repository: Repository) -> list[str]:
        """Returns a git command. Git may refuse it, as it may refuse a person's."""
        if not repository.exists:
            return GIT_INIT
        name = f"n{next(self._numbers)}"
        branches = sorted(ref.decode().split("/")[-1] for ref in repository.refs if ref.startswith(b"refs/heads/"))
        branch = self._rng.choice(branches or ["main"])
        commands = {
            "add -A": 4,
            f"commit --allow-empty -am {name}": 5,
            f"checkout {branch} --": 2,
            f"checkout -b {name}": 1,
            "checkout --detach": 0.5,
            f"branch {name}": 1,
            f"branch -D {branch}": 2,
            "reset --hard": 1,
            "reset --hard HEAD~": 1,
            f"stash push -m {name}": 2,
            f"stash push -u -m {name}": 1,
            "clean -fd": 1,
            "clean -fdx": 0.5,
            "gc": 1,
            "gc --prune=now": 1,
            f"tag {name}": 1,
            f"tag -a -m {name} {name}": 0.5,
        }
        if repository.stashes:
            commands[f"stash drop stash@{{{self._rng.randrange(len(repository.stashes))}}}"] = 5
        if self._rng.random() < 0.04:
            return ["rm", "-rf", ".git"]
        return [*GIT, *self._rng.choices(list(commands), list(commands.values()))[0].split()]

    def _line(self) -> bytes:
        return b"line %05d" % next(self._numbers)

    def _text(self, length: int) -> bytes:
        ending = self._rng.choice([b"\n", b"\n", b"\r\n"])
        text = b"".join(self._line() + ending for _ in range(length))
        return text.rstrip() if self._rng.random() < 0.15 else text

    def _content(self) -> bytes:
        if self._rng.random() < 0.2:
            return b"\0\xff\n" + self._text(6)
        return self._text(self._rng.choice([0, 1, 8, 12, 12]))

    def _choose_path(self, tree: Tree, *kinds: Kind) -> bytes | None:
        paths = [path for path in sorted(tree) if path != b".gitignore" and tree[path].kind in (kinds or Kind)]
        return self._rng.choice(paths) if paths else None

    def _choose_text_file(self, tree: Tree) -> bytes | None:
        return self._choose_path({path: entry for path, entry in tree.items() if b"\0" not in entry.content}, Kind.FILE)

    def _free_path(self, tree: Tree, names: list[bytes]) -> bytes:
        """Returns an unused path in a real folder, so that nothing is ever written through a link."""
        folder = self._rng.choice([b"", *(path for path in sorted(tree) if is_folder(tree[path]))])
        free = [path for name in names if (path := os.path.join(folder, name)) not in tree]
        return self._rng.choice(free) if free else os.path.join(folder, self._line())

    def _new_entry(self, path: bytes) -> list[str]:
        shape = self._rng.choice(["file", "file", "file", "link", "link", "empty folder", "folder"])
        if shape == "file":
            return [_write(path, self._content())]
        if shape == "link":
            relative_outside = b"../" * (path.count(b"/") + 1) + os.path.basename(self._outside)
            targets = [self._outside, relative_outside, self._outside + b"/a.txt", self._rng.choice(NAMES)]
            return [f"os.symlink({self._rng.choice(targets)!r}, {path!r})"]
        statements = [f"os.mkdir({path!r})"]
        if shape == "folder":
            statements += [_write(path + b"/" + name, self._content()) for name in self._rng.sample(NAMES, 2)]
        return statements

    def _edit_lines(self, tree: Tree) -> Edit | None:
        path = self._choose_path(tree, Kind.FILE)
        if not path:
            return None
        lines = tree[path].content.splitlines(keepends=True)
        # The first line of a binary file stays, so that the file stays binary.
        first = int(b"\0" in tree[path].content)
        is_terminated = not lines or lines[-1].endswith(b"\n")
        start = self._rng.randint(first, len(lines) if is_terminated else len(lines) - 1)
        removed, added = self._rng.choice([(1, 1), (1, 1), (0, 1), (1, 0), (2, 1), (1, 2)])
        ending = b"\r\n" if b"\r\n" in tree[path].content else b"\n"
        lines[start : start + removed] = [self._line() + ending for _ in range(added)]
        statements = [_write(path, b"".join(lines))]
        if self._rng.random() < 0.3:
            # Only the change time then shows that the file was rewritten.
            restore_times = f"os.utime({path!r}, ns=(old.st_atime_ns, old.st_mtime_ns))"
            statements = [f"old = os.stat({path!r})", *statements, restore_times]
        return Edit([path], statements)

    def _create(self, tree: Tree) -> Edit:
        path = self._free_path(tree, NAMES)
        return Edit([path], self._new_entry(path))

    def _replace(self, tree: Tree) -> Edit | None:
        path = self._choose_path(tree, *self._rng.choice([[Kind.FOLDER], list(Kind)]))
        return Edit([path], _remove(tree, path) + self._new_entry(path)) if path else None

    def _delete(self, tree: Tree) -> Edit | None:
        path = self._choose_path(tree)
        return Edit([path], _remove(tree, path)) if path else None

    def _rename(self, tree: Tree) -> Edit | None:
        path = self._choose_path(tree)
        destination = self._free_path(tree, NAMES)
        if not path or are_nested(path, destination):
            return None
        return Edit([path, destination], [f"os.rename({path!r}, {destination!r})"])

    def _chmod(self, tree: Tree) -> Edit | None:
        path = self._choose_path(tree, Kind.FILE, Kind.FOLDER)
        if not path:
            return None
        mode = self._rng.choice(FOLDER_MODES if is_folder(tree[path]) else FILE_MODES)
        return Edit([path], [f"os.chmod({path!r}, {mode:#o})"])
