"""Creates the files that a case starts with, and finds out which files changed without asking MELRA."""

import os
import stat
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from evals import store_log
from evals.installation import Installation
from evals.mcp import Json

# A snapshot maps each path, relative to the workspace, to its mode and to its content as a case would write it.
Snapshot = dict[str, tuple[int, str]]
GONE = "(gone)"
FOLDER = "(folder)"
ANY = "(any)"
# Files get this old timestamp, because Git rewrites its index if a file is as new as the index is.
OLD_TIMESTAMPS = (1e9, 1e9)


def create_files(installation: Installation, setup: Json) -> None:
    """Creates the `files`, `links` and `git` repository that a setup or a step asks for."""
    for name, text in setup.get("files", {}).items():
        path = _clear_path(installation, name)
        if text == FOLDER:
            path.mkdir(0o700)
        elif text != GONE:
            path.write_text(text)
            path.chmod(0o700 if text.startswith("#!") else 0o600)
            os.utime(path, OLD_TIMESTAMPS)
    for name, target in setup.get("links", {}).items():
        _clear_path(installation, name).symlink_to(target)
    if "git" in setup:
        identity = [["config", "user.name", "Ana"], ["config", "user.email", "ana@a.test"]]
        history = [["add", "."], ["commit", "-m", "First"], ["tag", "v1"], ["branch", "topic"]]
        settings = [["config", *setting] for setting in setup["git"].items()]
        for args in [["init", "-b", "main", "--template="], *identity, *history, *settings]:
            subprocess.run(
                ["git", *args], cwd=installation.workspace, env=installation.env, check=True, capture_output=True
            )


def _clear_path(installation: Installation, name: str) -> Path:
    """Returns the path of `name`, after creating its parents and removing whatever was there."""
    path = Path(os.path.normpath(installation.workspace / name))
    if not path.parent.resolve().is_relative_to(installation.root):
        raise ValueError(f"{name} is outside the scratch folder")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        path.rmdir()
    path.unlink(missing_ok=True)
    return path


def snapshot(installation: Installation) -> Snapshot:
    """Records every file but those that any call changes: the log, and the store with its locks."""
    home = Path(installation.env["MELRA_HOME"])
    return {
        os.path.relpath(path, installation.workspace): _describe(path)
        for path in _walk(installation.root, {installation.log, home / "store", home / "run", home / "hooks"})
    }


def _walk(folder: Path, ignored: set[Path]) -> Iterator[Path]:
    for path in set(folder.iterdir()) - ignored:
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, ignored)


def _describe(path: Path) -> tuple[int, str]:
    """Returns a path's entry in a snapshot."""
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return mode, f"(link) {os.readlink(path)}"
    if stat.S_ISREG(mode):
        return mode, path.read_bytes().decode(errors="backslashreplace")
    return mode, FOLDER if stat.S_ISDIR(mode) else "(other)"


def unexpected_changes(before: Snapshot, after: Snapshot, expected: dict[str, str]) -> Iterator[str]:
    """Yields how the changes differ from the expected ones. A path that may become anything may be a `*` pattern."""
    changed = {path: after.get(path, (0, GONE))[1] for path in before | after if before.get(path) != after.get(path)}
    unexplained = dict(changed)
    for pattern, text in expected.items():
        if text == ANY:
            matching = [path for path in changed if fnmatchcase(path, pattern)]
        else:
            matching = [pattern] if changed.get(pattern) == text else []
        if not matching:
            yield f"{pattern} did not become {text!r}"
        for path in matching:
            unexplained.pop(path, None)
    yield from (f"{path} became {text[:80]!r}" for path, text in sorted(unexplained.items()))


def read_stored_bytes(installation: Installation) -> dict[str, bytes]:
    """Returns every byte that MELRA left, by file: its whole home, and its stderr. The log is also decompressed."""
    home = Path(installation.env["MELRA_HOME"])
    files = [installation.log, *home.rglob("*")]
    contents = {file: file.read_bytes() for file in files if file.is_file()}
    for segment in store_log.list_segments(home):
        contents[segment] += store_log.read_records(segment)
    return {str(file.relative_to(installation.root)): content for file, content in contents.items()}
