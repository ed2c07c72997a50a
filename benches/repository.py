"""Makes a large git repository of source files, for the benchmarks of commands."""

import os
import random
import subprocess

from benches.measure import elapsed_ms
from evals.installation import Installation

FILES_PER_FOLDER = 25
LINES_PER_FILE = 100


def create_repository(installation: Installation, files: int) -> float:
    """Commits and packs source files of about 4 KB each, and returns the time of their `git add` in milliseconds."""
    rng = random.Random(1)
    for number in range(files):
        file = installation.workspace / source_path(number)
        file.parent.mkdir(parents=True, exist_ok=True)
        # The random numbers keep the files from compressing much better than real source does.
        lines = [f"    let value{line} = compute(0x{rng.getrandbits(40):010x});\n" for line in range(LINES_PER_FILE)]
        file.write_text("".join(lines))
    git(installation, "init")
    os.sync()
    git_add_ms = elapsed_ms(lambda: git(installation, "add", "."))
    # An automatic collection would go on in the background while commands are timed.
    settings = ["-c", "user.name=Ana", "-c", "user.email=ana@a.test", "-c", "gc.auto=0", "-c", "maintenance.auto=false"]
    git(installation, *settings, "commit", "--quiet", "-m", "First")
    # The files have nothing in common, so a search for deltas would only take time.
    git(installation, "-c", "pack.window=0", "gc")
    return git_add_ms


def source_path(number: int) -> str:
    folder = number // FILES_PER_FOLDER
    return f"crate{folder // FILES_PER_FOLDER}/module{folder}/file{number}.rs"


def git(installation: Installation, *args: str) -> None:
    subprocess.run(["git", *args], cwd=installation.workspace, env=installation.env, check=True, capture_output=True)
