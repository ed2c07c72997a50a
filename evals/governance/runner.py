"""Runs one case in an installation of its own, and checks each step's reply and its real effects."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evals.governance import file_tree
from evals.governance.cases import Case
from evals.governance.provider import ScriptedProvider
from evals.governance.steps import StepRunner, outcome_matches, outcome_of, value_at
from evals.installation import Installation
from evals.mcp import Json

Verdict = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class CaseResult:
    """The verdict on one case, with the reason if the case did not pass."""

    case: Case
    verdict: Verdict
    reason: str = ""


def run_case(melra: Path, case: Case) -> CaseResult:
    with ScriptedProvider() as provider, Installation(melra) as installation:
        needs = list(case.setup.get("needs", []))
        if "git" in case.setup:
            needs.append("git")
        if missing := [need for need in needs if not (provider.has_ipv6 if need == "::1" else shutil.which(need))]:
            return CaseResult(case, "skipped", f"needs {', '.join(missing)}")
        try:
            problems = _run_steps(StepRunner(installation, provider, case.setup), case)
        except Exception as error:
            # One case that breaks must not hide the results of the others.
            problems = [repr(error)]
    return CaseResult(case, "failed" if problems else "passed", "; ".join(problems))


class _EffectTracker:
    """Tracks the file changes and HTTP requests of a case, so that every one must be expected by a step."""

    def __init__(self, runner: StepRunner, polled: list[str]) -> None:
        self._installation = runner.installation
        self._seen = runner.provider.seen
        self._polled = polled
        self._files = file_tree.snapshot(self._installation)
        self._counted = 0

    def accept_file_changes(self) -> None:
        """Accepts the files as they are now, after the case itself has changed them."""
        self._files = file_tree.snapshot(self._installation)

    def unexpected_changes(self, step: Json) -> Iterator[str]:
        """Yields how the effects since the last check differ from those that `step` expects."""
        before = self._files
        self._files = file_tree.snapshot(self._installation)
        yield from file_tree.unexpected_changes(before, self._files, step.get("changes", {}))
        arrived = self._seen[self._counted :]
        self._counted += len(arrived)
        if (requests := [request for request in arrived if request not in self._polled]) != step.get("requests", []):
            yield f"the server saw {requests}, not {step.get('requests', [])}"


def _run_steps(runner: StepRunner, case: Case) -> list[str]:
    """Takes the steps until one goes wrong, then makes the final checks. Returns the problems that were found."""
    polled = case.setup.get("polled", [])
    secrets = case.setup.get("secrets", [])
    tracker = _EffectTracker(runner, polled)
    for number, template in enumerate(case.steps, 1):
        step = runner.fill_placeholders(template)
        reply = runner.perform(step)
        if step.get("do") == "meddle" or "policy" in step:
            tracker.accept_file_changes()
        if problems := [*_reply_mismatches(step, reply), *tracker.unexpected_changes(step)]:
            return [f"step {number}: {problem}" for problem in problems]

    read_records = {"a later look": runner.read_records().encode()} if secrets else {}
    code = runner.server.close()
    problems = [f"at the end: {difference}" for difference in tracker.unexpected_changes({})]
    if code != 0:
        problems.append(f"the server exited with {code}")
    problems += [f"{request} never came" for request in polled if request not in runner.provider.seen]
    if secrets:
        for place, content in (read_records | file_tree.read_stored_bytes(runner.installation)).items():
            problems += [f"{place} holds {secret}" for secret in secrets if secret.encode() in content]
    return problems


def _reply_mismatches(step: Json, reply: Json) -> Iterator[str]:
    """Yields how a reply fails the step's `expect`, `shows` and `lacks`."""
    if "expect" in step and not outcome_matches(outcome_of(reply), step["expect"]):
        yield f"expected {step['expect']}, got {outcome_of(reply)}"
    for path, value in step.get("shows", {}).items():
        found = value_at(reply, path)
        if path.endswith("error"):
            # An error may have more text after its code.
            matches = outcome_matches(str(found), value)
        else:
            # The values are compared as JSON, so that true does not equal 1.
            matches = json.dumps(found) == json.dumps(value)
        if not matches:
            yield f"{path} is {found!r}, not {value!r}"
    yield from (f"the reply holds {text}" for text in step.get("lacks", []) if text in json.dumps(reply))
