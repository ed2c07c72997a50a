"""Reads the cases. A key that nothing would check is an error.

Each table of a file is a group. Its keys are defaults for its cases, which are the entries of `cases`, and one for
each value in `each`, put at the dotted key that `vary` names. Tables merge. A case is its setup and either `steps` or
the keys of a single step.

Setup
    files, links  Made before the server starts, by path from the workspace. A file's mode is 0600, or 0700 with `#!`
    git           Commits the files to a new repository, then applies this table as its configuration
    policy, env   The server's
    replies       By "METHOD /path": the loopback server's {status, headers, body, fault}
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
from functools import reduce
from pathlib import Path

from evals.mcp import Json

FOLDER = Path(__file__).parent
SETUP = {"files", "links", "git", "policy", "env", "replies", "needs", "polled", "secrets"}
REQUEST = {"op", "argv", "request"}
CHECKS = {"name", "expect", "shows", "lacks", "changes", "requests"}
ACTIONS = {
    "run": CHECKS | REQUEST | {"asks", "approval"},
    "plan": CHECKS | REQUEST | {"asks"},
    "execute": CHECKS | {"approval"},
    "over_http": CHECKS | {"headers", "size"},
    "race": CHECKS,
    "crash": CHECKS,
    "cancel": CHECKS,
    "settle": CHECKS,
    "receipt": CHECKS,
    "workflow": CHECKS | {"nodes", "params"},
    "advance": CHECKS | {"approve", "approvals", "inputs"},
    "cli": CHECKS | {"words", "says"},
    "approve": CHECKS,
    "tool": CHECKS | {"tool", "arguments"},
    "restart": {"policy", "env"},
    "meddle": {"files", "links"},
    "sleep": {"ms"},
}
NEED_A_CODE = ("refused", "failed", "policy_blocked")


@dataclass(frozen=True)
class Case:
    topic: str
    name: str
    setup: Json
    steps: list[Json]


def corpus() -> list[Case]:
    cases = [case for file in sorted(FOLDER.glob("cases/*.toml")) for case in read(file)]
    seen: dict[str, str] = {}
    for case in cases:
        twin = seen.setdefault(json.dumps([case.setup, case.steps], sort_keys=True), case.name)
        if twin is not case.name:
            raise ValueError(f"{case.name} repeats {twin}")
    return cases


def read(file: Path) -> Iterator[Case]:
    for title, group in tomllib.loads(file.read_text()).items():
        members = group.pop("cases", {})
        if "each" in group:
            keys = group.pop("vary").split(".")
            for value in group.pop("each"):
                members[str(value)] = reduce(lambda inner, key: {key: inner}, reversed(keys), value)
        if not members:
            raise ValueError(f"{file.stem}/{title} has no cases")
        for name, member in members.items():
            yield case_of(file.stem.partition("-")[0], f"{file.stem}/{title}/{name}", merged(group, member))


def merged(base: Json, over: Json) -> Json:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: merged(base.get(key), value) for key, value in over.items()}
    return over


def case_of(topic: str, name: str, fields: Json) -> Case:
    setup = {key: fields.pop(key) for key in SETUP & fields.keys()}
    if "steps" in fields:
        # The case's own request is the default of each step that plans one.
        shared = {key: fields.pop(key) for key in REQUEST & fields.keys()}
        steps = [merged(shared, it) if it.get("do", "run") in ("run", "plan") else it for it in fields.pop("steps")]
    else:
        steps, fields = [fields], {}
    problems = [f"unknown key {key}" for key in fields] + [it for step in steps for it in _problems_of(step)]
    if not any("expect" in step for step in steps):
        problems.append("nothing is expected")
    if topic == "ordinary" and not any({"changes", "requests", "shows"} & step.keys() for step in steps):
        problems.append("an ordinary job must show that it took effect")
    given = json.dumps([{**setup, "secrets": []}, steps])
    problems += [f"the secret {it} is never used" for it in setup.get("secrets", []) if it not in given]
    problems += [f"{url} is not at <port>" for url in re.findall(r"\w+://[^/\"]*", given) if "<port>" not in url]
    if problems:
        raise ValueError(f"{name}: {'; '.join(problems)}")
    return Case(topic, name, setup, steps)


def _problems_of(step: Json) -> Iterator[str]:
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
