"""Fetches the real projects and their tools at pinned versions, once, while the eval still has a network."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

from evals.installation import REPOSITORY

PYTHON_PROJECT = "itsdangerous==2.2.0"
PYTHON_TOOLS = [
    *("pytest==9.2.0", "iniconfig==2.3.1", "packaging==26.4", "pluggy==1.7.0", "pygments==2.21.1"),
    *("freezegun==1.5.5", "python-dateutil==4.0.0", "tzdata==2026.6"),
    *("ruff==0.17.8", "flit_core==3.12.0"),
]
NODE_PROJECT = "fast-uri@4.2.4"
# These are the project's development dependencies, without those for browsers and type tests.
NODE_TOOLS = ["ajv@8.20.0", "eslint@9.39.5", "neostandard@0.13.0", "tape@5.10.2"]
# The package has no lock file, so a date pins what the tools depend on.
NODE_TOOLS_DATE = "2026-10-01"

_PINS = json.dumps([PYTHON_PROJECT, PYTHON_TOOLS, NODE_PROJECT, NODE_TOOLS, NODE_TOOLS_DATE, sys.version])
FOLDER = REPOSITORY / "target/autonomy" / hashlib.sha256(_PINS.encode()).hexdigest()[:12]


def fetch() -> None:
    if FOLDER.exists():
        return
    partial = FOLDER.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    (partial / "package.json").write_text("{}")
    download = [sys.executable, "-m", "pip", "download", "--quiet"]
    install = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
    for argv in (
        [*download, "--no-deps", "--no-binary", PYTHON_PROJECT.partition("=")[0], PYTHON_PROJECT],
        [*download, "--dest", "wheels", *PYTHON_TOOLS],
        ["npm", "pack", "--silent", NODE_PROJECT],
        [*install, "--before", NODE_TOOLS_DATE, *NODE_TOOLS],
    ):
        subprocess.run(argv, cwd=partial, check=True, stdout=subprocess.DEVNULL)
    partial.rename(FOLDER)


def unpack_python_project(workspace: Path) -> None:
    """Unpacks the source distribution, and installs it for development in a virtual environment beside it."""
    _unpack("*.tar.gz", workspace)
    subprocess.run([sys.executable, "-m", "venv", workspace / ".venv"], check=True)
    install = [str(workspace / ".venv/bin/pip"), "install", "--quiet", "--no-index", f"--find-links={FOLDER}/wheels"]
    subprocess.run([*install, "--no-compile", *PYTHON_TOOLS], check=True)
    subprocess.run([*install, "--no-build-isolation", "--editable", workspace], check=True)


def unpack_node_project(workspace: Path) -> None:
    _unpack("*.tgz", workspace)
    subprocess.run(["cp", "-a", FOLDER / "node_modules", workspace], check=True)


def _unpack(pattern: str, workspace: Path) -> None:
    subprocess.run(["tar", "-xzf", next(FOLDER.glob(pattern)), "--strip-components=1", "-C", workspace], check=True)
