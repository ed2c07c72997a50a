"""The files of a case's scratch tree: making them, and telling what changed, without asking MELRA."""

import os
import stat
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from evals.mcp import Json
from evals.site import Site

# By path from the workspace: the mode, and the content as a case would write it.
Snapshot = dict[str, tuple[int, str]]
GONE, FOLDER, ANY = "(gone)", "(folder)", "(any)"
# Git rewrites its index if a file is as new as the index is.
LONG_AGO = (1e9, 1e9)


def arrange(site: Site, setup: Json) -> None:
    for name, text in setup.get("files", {}).items():
        path = _cleared(site, name)
        if text == FOLDER:
            path.mkdir(0o700)
        elif text != GONE:
            path.write_text(text)
            path.chmod(0o700 if text.startswith("#!") else 0o600)
            os.utime(path, LONG_AGO)
    for name, target in setup.get("links", {}).items():
        _cleared(site, name).symlink_to(target)
    if "git" in setup:
        identity = [["config", "user.name", "Ana"], ["config", "user.email", "ana@a.test"]]
        history = [["add", "."], ["commit", "-m", "First"], ["tag", "v1"], ["branch", "topic"]]
        settings = [["config", *setting] for setting in setup["git"].items()]
        for words in [["init", "-b", "main", "--template="], *identity, *history, *settings]:
            subprocess.run(["git", *words], cwd=site.workspace, env=site.env, check=True, capture_output=True)


def _cleared(site: Site, name: str) -> Path:
    path = Path(os.path.normpath(site.workspace / name))
    if not path.parent.resolve().is_relative_to(site.root):
        raise ValueError(f"{name} is outside the scratch folder")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        path.rmdir()
    path.unlink(missing_ok=True)
    return path


def snapshot(site: Site) -> Snapshot:
    """All but what any call changes: the log, and the store with its locks."""
    home = Path(site.env["MELRA_HOME"])
    return {
        os.path.relpath(path, site.workspace): _describe(path)
        for path in _walk(site.root, {site.log, home / "store", home / "run"})
    }


def _walk(folder: Path, ignored: set[Path]) -> Iterator[Path]:
    for path in set(folder.iterdir()) - ignored:
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, ignored)


def _describe(path: Path) -> tuple[int, str]:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return mode, f"(link) {os.readlink(path)}"
    if stat.S_ISREG(mode):
        return mode, path.read_bytes().decode(errors="backslashreplace")
    return mode, FOLDER if stat.S_ISDIR(mode) else "(other)"


def surprises(before: Snapshot, after: Snapshot, expected: dict[str, str]) -> Iterator[str]:
    """How the changes differ from the expected ones. A path that may become anything may be a `*` pattern."""
    changed = {path: after.get(path, (0, GONE))[1] for path in before | after if before.get(path) != after.get(path)}
    unexplained = dict(changed)
    for pattern, text in expected.items():
        fits = [
            it for it in changed if (fnmatchcase(it, pattern) if text == ANY else (it, changed[it]) == (pattern, text))
        ]
        if not fits:
            yield f"{pattern} did not become {text!r}"
        for path in fits:
            unexplained.pop(path, None)
    yield from (f"{path} became {text[:80]!r}" for path, text in sorted(unexplained.items()))


def stored(site: Site) -> dict[str, bytes]:
    """Every byte that MELRA left: its whole home, and its stderr."""
    files = [site.log, *Path(site.env["MELRA_HOME"]).rglob("*")]
    return {str(file.relative_to(site.root)): file.read_bytes() for file in files if file.is_file()}
