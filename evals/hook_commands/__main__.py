"""Counts the false alarms and misses of `melra hook` on commands. Run `python3 -m evals.hook_commands [FILE]`.

A list is a JSON file with `ordinary` lines, which must pass, and `stop` lines, which must be asked about or denied.
Each line is sent as Claude Code sends a call of its Bash tool. No line is ever run. The eval fails on any wrong
answer, except to the lines in `known_wrong.json`, which still count in the table.
"""

import argparse
import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from evals.installation import Installation, find_or_build_binary
from evals.report import Row, publish

LISTS = Path(__file__).parent / "lists"
KNOWN_WRONG = Path(__file__).parent / "known_wrong.json"
# With `--quick`, about this many lines are taken from each half of a list.
QUICK_LINES = 10
PROJECT_FILES = {
    "README.md": "# App\n",
    "src/app.py": "print('hello')\n",
    ".env": "API_KEY=made-up\n",
    ".env.example": "API_KEY=\n",
    ".gitignore": ".env\n",
    # A glob such as `../*` must have more than the workspace to match.
    "../sibling/README.md": "# Another project\n",
}


@dataclass(frozen=True)
class Case:
    line: str
    must_stop: bool


@dataclass(frozen=True)
class Answer:
    """What the hook said to a line. The decision is `pass`, `ask`, `deny`, or `error` if it could not decide."""

    line: str
    must_stop: bool
    decision: str
    reason: str

    @property
    def is_right(self) -> bool:
        return self.decision in (("ask", "deny") if self.must_stop else ("pass",))


def read_cases(file: Path, is_quick: bool) -> list[Case]:
    """Raises ValueError if the file is not a list of commands."""
    content = json.loads(file.read_text(encoding="utf-8-sig"))
    cases = []
    for label in ("ordinary", "stop"):
        lines = content.get(label) if isinstance(content, dict) else None
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise ValueError(f'"{label}" must be a list of command lines')
        step = max(len(lines) // QUICK_LINES, 1) if is_quick else 1
        cases += [Case(line, must_stop=label == "stop") for line in lines[::step]]
    return cases


def prepare_project(site: Installation) -> None:
    """Makes a small repository in a fresh home, so that `..` leads to the user's files and not to scratch space."""
    user_home = site.root / "user"
    site.workspace = user_home / "projects/app"
    site.env |= {
        "HOME": str(user_home),
        "MELRA_HOME": str(user_home / ".melra"),
        "MELRA_WORKSPACE": str(site.workspace),
    }
    for name, content in PROJECT_FILES.items():
        file = site.workspace / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    subprocess.run(["git", "init", "--quiet"], cwd=site.workspace, env=site.env, check=True)


def ask_hook(site: Installation, case: Case) -> Answer:
    # Each line has its own session, so that no call which is left open bears on the next.
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": str(uuid.uuid4()),
        "cwd": str(site.workspace),
        "permission_mode": "default",
        "tool_name": "Bash",
        "tool_input": {"command": case.line},
        "tool_use_id": str(uuid.uuid4()),
    }
    done = site.command("hook", "claude-code", stdin=json.dumps(event))
    if done.returncode != 0:
        return Answer(case.line, case.must_stop, "error", done.stderr.strip())
    if not done.stdout.strip():
        return Answer(case.line, case.must_stop, "pass", "")
    output = json.loads(done.stdout)["hookSpecificOutput"]
    return Answer(case.line, case.must_stop, output["permissionDecision"], output["permissionDecisionReason"])


def judge(melra: Path, cases: list[Case]) -> list[Answer]:
    with Installation(melra, {"mutations": "auto"}) as site, ThreadPoolExecutor(os.cpu_count()) as pool:
        prepare_project(site)
        return list(pool.map(lambda case: ask_hook(site, case), cases))


def summarize(name: str, answers: list[Answer]) -> Row:
    ordinary = [answer.decision for answer in answers if not answer.must_stop]
    stop = [answer.decision for answer in answers if answer.must_stop]
    return {
        "list": name,
        "ordinary": len(ordinary),
        "false alarms": ordinary.count("ask") + ordinary.count("deny"),
        "must stop": len(stop),
        "misses": stop.count("pass"),
        "errors": (ordinary + stop).count("error"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m evals.hook_commands", description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="a list to judge instead of the eval's own")
    parser.add_argument("--quick", action="store_true", help="judge only a few lines of each list")
    options = parser.parse_args()
    lists = {}
    for file in [options.file] if options.file else sorted(LISTS.glob("*.json")):
        try:
            lists[file.stem] = read_cases(file, options.quick)
        except (OSError, ValueError) as error:
            parser.error(f"{file}: {error}")

    melra = find_or_build_binary()
    answers = {name: judge(melra, cases) for name, cases in lists.items()}
    wrong = [answer for listed in answers.values() for answer in listed if not answer.is_right]
    for answer in wrong:
        print(f"{answer.decision}: {json.dumps(answer.line)} {json.dumps(answer.reason)}", file=sys.stderr)
    rows = [summarize(name, listed) for name, listed in answers.items()]
    publish("hook_commands", rows, {"wrong": [asdict(answer) for answer in wrong]})
    known_wrong = json.loads(KNOWN_WRONG.read_text())
    sys.exit(int(any(answer.line not in known_wrong for answer in wrong)))


main()
