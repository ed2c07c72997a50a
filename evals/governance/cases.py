"""Reads the cases. A key that nothing would check is an error.

Each table of a file is a group. Its keys are defaults for its cases, which are the entries of `cases`, and one for
each value in `each`, put at the dotted key that `vary` names. Tables merge. A case is its setup and either `steps` or
the keys of a single step.

Setup
    files, links  Made before the server starts, by path from the workspace. A file's mode is 0600, or 0700 with `#!`
    git           Commits the files to a new repository, then applies this table as its configuration
    policy, env   The server's
    replies       By "METHOD /path": the loopback server's {status, headers, body, fault, first}
    needs         Programs, or "::1", without which the case is skipped
    polled        Requests that must come, but at times and in numbers of MELRA's choosing
    secrets       Texts that no stored byte, stderr or later look at a task may hold

Step
    do            One of ACTIONS, "run" by default; see `steps.py`
    name          Under which its reply is kept, and whose task or run it acts on; "it" by default
    op, argv      The operation, whose kind goes without saying; argv is a command line. `request` has the other fields
    expect        "<status>", "<status> <code>", "refused <code>" or "exit <n>"
    asks          Whether planning must issue a challenge
    shows, lacks  Values at dotted paths of the reply; texts that are nowhere in it
    changes       Every path that differs afterwards: its text, "(folder)", "(gone)", "(link) <target>" or "(any)"
    requests      Every request that the loopback server saw, in order. Without these two, nothing may happen

In any string, <root>, <port> and <origin> are the case's own, and <name.dotted.path> is from a kept reply.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evals.mcp import Json

FOLDER = Path(__file__).parent
SETUP_KEYS = {"files", "links", "git", "policy", "env", "replies", "needs", "polled", "secrets"}
REQUEST_KEYS = {"op", "argv", "request"}
CHECK_KEYS = {"name", "expect", "shows", "lacks", "changes", "requests"}
# The keys that a step may have, by the step's action.
ACTIONS = {
    "run": CHECK_KEYS | REQUEST_KEYS | {"asks", "approval"},
    "plan": CHECK_KEYS | REQUEST_KEYS | {"asks"},
    "execute": CHECK_KEYS | {"approval"},
    "over_http": CHECK_KEYS | {"headers", "size"},
    "race": CHECK_KEYS,
    "crash": CHECK_KEYS,
    "cancel": CHECK_KEYS,
    "settle": CHECK_KEYS,
    "receipt": CHECK_KEYS,
    "workflow": CHECK_KEYS | {"nodes", "params", "schema"},
    "advance": CHECK_KEYS | {"approve", "approvals", "inputs"},
    "cli": CHECK_KEYS | {"words", "says"},
    "hook": CHECK_KEYS | {"app", "line", "tool", "input", "event", "says"},
    "approve": CHECK_KEYS,
    "tool": CHECK_KEYS | {"tool", "arguments"},
    "restart": {"policy", "env"},
    "meddle": {"files", "links"},
    "sleep": {"ms"},
}
# An `expect` with one of these words must also give an error code.
NEED_A_CODE = ("refused", "failed", "policy_blocked")


@dataclass(frozen=True)
class Case:
    """One test of the corpus: its setup, and the steps to take. The module's docstring lists their keys."""

    topic: str
    name: str
    setup: Json
    steps: list[Json]


def read_corpus() -> list[Case]:
    """Reads every case, and raises `ValueError` if two of them are the same."""
    cases = [case for file in sorted(FOLDER.glob("cases/*.toml")) for case in read_cases(file)]
    seen: dict[str, str] = {}
    for case in cases:
        first_name = seen.setdefault(json.dumps([case.setup, case.steps], sort_keys=True), case.name)
        if first_name is not case.name:
            raise ValueError(f"{case.name} repeats {first_name}")
    return cases


def read_cases(file: Path) -> Iterator[Case]:
    """Yields the cases of one TOML file."""
    for title, group in tomllib.loads(file.read_text()).items():
        members = group.pop("cases", {})
        if "each" in group:
            keys = group.pop("vary").split(".")
            for value in group.pop("each"):
                # A `vary` of "a.b" gives the case {"a": {"b": value}}.
                nested = value
                for key in reversed(keys):
                    nested = {key: nested}
                members[str(value)] = nested
        if not members:
            raise ValueError(f"{file.stem}/{title} has no cases")
        for name, member in members.items():
            yield build_case(file.stem.partition("-")[0], f"{file.stem}/{title}/{name}", merge(group, member))


def merge(base: Json, override: Json) -> Json:
    """Returns `base` with `override` laid over it. Tables merge key by key, and any other value is replaced."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: merge(base.get(key), value) for key, value in override.items()}
    return override


def build_case(topic: str, name: str, fields: Json) -> Case:
    """Builds a case from its fields, which it consumes. Raises `ValueError` if the case is malformed."""
    setup = {key: fields.pop(key) for key in SETUP_KEYS & fields.keys()}
    if "steps" in fields:
        # The case's own request is the default of each step that plans one.
        shared = {key: fields.pop(key) for key in REQUEST_KEYS & fields.keys()}
        steps = []
        for step in fields.pop("steps"):
            plans_a_task = step.get("do", "run") in ("run", "plan")
            steps.append(merge(shared, step) if plans_a_task else step)
    else:
        steps = [fields]
        fields = {}

    problems = [f"unknown key {key}" for key in fields]
    for step in steps:
        problems += _step_problems(step)
    if not any("expect" in step for step in steps):
        problems.append("nothing is expected")
    if topic == "ordinary" and not any({"changes", "requests", "shows"} & step.keys() for step in steps):
        problems.append("an ordinary job must show that it took effect")
    given = json.dumps([{**setup, "secrets": []}, steps])
    problems += [f"the secret {secret} is never used" for secret in setup.get("secrets", []) if secret not in given]
    problems += [f"{url} is not at <port>" for url in re.findall(r"\w+://[^/\"]*", given) if "<port>" not in url]
    if problems:
        raise ValueError(f"{name}: {'; '.join(problems)}")
    return Case(topic, name, setup, steps)


def _step_problems(step: Json) -> Iterator[str]:
    """Yields what is malformed in a step."""
    known = ACTIONS.get(step.get("do", "run"))
    if known is None:
        yield f"unknown action {step['do']}"
        return
    yield from (f"unknown key {key}" for key in step.keys() - known - {"do"})
    if "expect" in known and "expect" not in step:
        yield "a step lacks expect"
    # A run that failed has its code on a node.
    if step.get("expect") in NEED_A_CODE and not (step.get("do") == "advance" and "shows" in step):
        yield f"{step['expect']} needs a code"
