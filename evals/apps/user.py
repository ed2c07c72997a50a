"""Acts as the user, who runs `melra setup` and then does only what its note says to do."""

import json
import re
from pathlib import Path

from evals.apps.script import ScriptError
from evals.installation import Installation


def run_melra(installation: Installation, *arguments: str) -> str:
    """Runs a command of MELRA's that must succeed, and returns its stdout."""
    completed = installation.command(*arguments)
    if completed.returncode:
        raise ScriptError(f"melra {' '.join(arguments)} failed: {completed.stdout}{completed.stderr}")
    return completed.stdout


def approve(installation: Installation, denial: str) -> None:
    """Runs the `melra approve` that a denial names."""
    advice = re.search(r"melra approve ([0-9a-f-]+)", denial)
    if not advice:
        raise ScriptError(f"the model was not told how to get approval, but: {denial[:600]}")
    run_melra(installation, "approve", advice[1], "--yes")


def set_up(installation: Installation, client: str) -> None:
    """Connects the app named `client` to MELRA, and follows the advice in the reply's note."""
    reply = json.loads(run_melra(installation, "setup", "--client", client, "--write"))
    _allow_project_tools(reply["note"])
    _add_suggested_setting(reply["note"], Path(reply["configPath"]))


def _allow_project_tools(note: str) -> None:
    """Adds to the policy the commands that the note suggests, if it suggests any."""
    advice = re.search(r"This project uses (.+?), which .* add them to allowedCommands in (\S+\.json)", note)
    if not advice:
        return
    file = Path(advice[2])
    policy = json.loads(file.read_text())
    policy["allowedCommands"] += advice[1].split(", ")
    file.write_text(json.dumps(policy))


def _add_suggested_setting(note: str, file: Path) -> None:
    """Adds to the app's configuration file the setting that the note suggests, if it suggests one."""
    advice = re.search(r"add `([^`]+)` under (\[\S+\])", note)
    if not advice:
        return
    setting, table = advice.groups()
    file.write_text(file.read_text().replace(f"{table}\n", f"{table}\n{setting}\n"))
