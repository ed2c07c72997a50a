"""Finds or builds the released version, which is the last one that wrote store format 1."""

import os
import subprocess
from pathlib import Path

from evals.installation import REPOSITORY

RELEASED_COMMIT = "65480a4"


def find_or_build_released_binary() -> Path:
    """Returns the path in MELRA_RELEASED_BIN, or else builds the released commit under `target/released`."""
    if configured := os.environ.get("MELRA_RELEASED_BIN"):
        return Path(configured).resolve()
    source = REPOSITORY / "target/released"
    source.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=REPOSITORY, check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    subprocess.run(["cargo", "build", "--locked", "--target-dir", "target"], cwd=source, check=True)
    return source / "target/debug/melra"
