"""The person: they run `melra setup`, and do only what its note tells them to."""

import json
import re
from pathlib import Path

from evals.site import Site


def set_up(site: Site, client: str) -> None:
    done = site.command("setup", "--client", client, "--write")
    if done.returncode:
        raise RuntimeError(f"melra setup failed: {done.stdout}{done.stderr}")
    reply = json.loads(done.stdout)
    _allow_project_tools(reply["note"])
    _add_suggested_setting(reply["note"], Path(reply["configPath"]))


def _allow_project_tools(note: str) -> None:
    advice = re.search(r"This project uses (.+?), which .* add them to allowedCommands in (\S+\.json)", note)
    if not advice:
        return
    file = Path(advice[2])
    policy = json.loads(file.read_text())
    policy["allowedCommands"] += advice[1].split(", ")
    file.write_text(json.dumps(policy))


def _add_suggested_setting(note: str, file: Path) -> None:
    advice = re.search(r"add `([^`]+)` under (\[\S+\])", note)
    if not advice:
        return
    setting, table = advice.groups()
    file.write_text(file.read_text().replace(f"{table}\n", f"{table}\n{setting}\n"))
