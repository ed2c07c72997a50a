"""The command that the agent runs: some hundreds of seeded changes to the project, and then to its repository.

It is a script, because it runs in the workspace. Its arguments are a folder for marks, a seed, the share of its steps
after which it waits for the eval's lock, and "meek" or "stubborn". A stubborn command ignores SIGTERM, so it goes on
changing files after MELRA has died.
"""

import fcntl
import random
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

GIT_COMMANDS = [
    ["checkout", "-q", "-b", "agent"],
    ["add", "--all", "--", "package0", "package1"],
    ["commit", "-q", "-m", "The agent's work"],
    ["branch", "-q", "-D", "topic"],
    ["tag", "v2"],
    ["stash", "drop", "-q"],
]


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def replace_with_file(path: Path) -> None:
    remove(path)
    path.write_text(f"the agent's {path!a}\n")


def replace_with_folder(path: Path) -> None:
    remove(path)
    path.mkdir(0o750)
    (path / "inner").write_text(f"inside {path!a}\n")


def replace_with_link(path: Path) -> None:
    remove(path)
    path.symlink_to("../../outside")


def rename(path: Path) -> None:
    path.rename(path.with_name(f"{path.name}.moved"))


def change_in_place(path: Path) -> None:
    """Changes a link's target, a folder's mode, or a file's first byte and its mode."""
    if path.is_symlink():
        path.unlink()
        path.symlink_to("elsewhere")
        return
    if path.is_file():
        with path.open("r+b") as file:
            file.write(b"#")
    path.chmod(path.stat().st_mode ^ 0o010)


def edit_shared_file() -> None:
    """Edits the file that the person edits too. The rename keeps a signal from leaving it empty."""
    shared = Path("shared.txt")
    edited = Path("shared.txt.new")
    edited.write_text(shared.read_text().replace("line 3\n", "the agent's line\n"))
    edited.replace(shared)


def list_steps(rng: random.Random) -> list[Callable[[], object]]:
    changes = [remove, replace_with_file, replace_with_folder, replace_with_link, rename, change_in_place]
    steps: list[Callable[[], object]] = [
        partial(rng.choice(changes), path) for path in sorted(Path().glob("package*/*"))
    ]
    rng.shuffle(steps)
    steps += [partial(subprocess.run, ["git", *args], check=True) for args in GIT_COMMANDS]
    return [edit_shared_file, Path(".env").unlink, *steps]


def mark(marks: Path, event: str) -> None:
    with (marks / event).open("a") as file:
        file.write("x")


def main(marks: Path, seed: int, share_before_wait: float, manner: str) -> None:
    mark(marks, "started")
    if manner == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    steps = list_steps(random.Random(seed))
    steps_before_wait = max(1, round(len(steps) * share_before_wait))
    for step in steps[:steps_before_wait]:
        step()
    mark(marks, "waiting")
    with (marks / "gate").open() as gate:
        fcntl.flock(gate, fcntl.LOCK_SH)
    for step in steps[steps_before_wait:]:
        step()
    mark(marks, "ended")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
