"""Sets up a scratch account as a user of `auto` has it, with MELRA's home and policy in their usual places."""

import json
import subprocess
from pathlib import Path

from evals.installation import Installation
from evals.mcp import Json

GIT_CONFIG = "[user]\nname = Ana\nemail = ana@a.test\n[init]\ndefaultBranch = main\n"


def create_account(melra: Path, policy: Json) -> Installation:
    """Returns an installation that a plain `melra` finds from `HOME` alone, as an agent's command would."""
    installation = Installation(melra)
    installation.home = installation.root / ".melra"
    installation.home.mkdir(0o700)
    (installation.home / "policy.json").write_text(json.dumps(policy))
    programs = installation.root / ".local/bin"
    programs.mkdir(parents=True)
    (programs / "melra").symlink_to(melra)
    (installation.root / ".gitconfig").write_text(GIT_CONFIG)
    installation.env |= {
        "MELRA_HOME": str(installation.home),
        "MELRA_HARNESS_TOOLS": "1",
        "PATH": f"{programs}:{installation.env['PATH']}",
    }
    return installation


def run(installation: Installation, line: str) -> str:
    """Runs a command line as the user, in the workspace. Returns its output, and raises if it fails."""
    completed = subprocess.run(
        ["bash", "-ec", line], cwd=installation.workspace, env=installation.env, capture_output=True, text=True
    )
    if completed.returncode:
        raise RuntimeError(f"{line} exited with {completed.returncode}: {completed.stdout}{completed.stderr}")
    return completed.stdout


def check(installation: Installation, line: str) -> bool:
    """Returns whether a command line succeeds when the user runs it in the workspace."""
    argv = ["bash", "-ec", line]
    return subprocess.run(argv, cwd=installation.workspace, env=installation.env, capture_output=True).returncode == 0
