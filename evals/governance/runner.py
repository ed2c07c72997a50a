"""Plays one case in a site of its own, and holds each step against its reply and against the world."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evals.governance import world
from evals.governance.cases import Case
from evals.governance.provider import Provider
from evals.governance.steps import Player, at, fits, outcome_of
from evals.mcp import Json
from evals.site import Site

Verdict = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Result:
    case: Case
    verdict: Verdict
    why: str = ""


def play(melra: Path, case: Case) -> Result:
    with Provider() as provider, Site(melra) as site:
        needs = case.setup.get("needs", []) + ["git"] * ("git" in case.setup)
        if lacking := [it for it in needs if not (provider.has_ipv6 if it == "::1" else shutil.which(it))]:
            return Result(case, "skipped", f"needs {', '.join(lacking)}")
        try:
            problems = _problems_of(Player(site, provider, case.setup), case)
        except Exception as error:
            # One case that breaks must not hide the results of the others.
            problems = [repr(error)]
    return Result(case, "failed" if problems else "passed", "; ".join(problems))


class _Witness:
    """Accounts for everything that has happened since it last looked."""

    def __init__(self, player: Player, polled: list[str]) -> None:
        self._site, self._seen, self._polled = player.site, player.provider.seen, polled
        self._files, self._counted = world.snapshot(self._site), 0

    def excuse_files(self) -> None:
        self._files = world.snapshot(self._site)

    def surprises(self, step: Json) -> Iterator[str]:
        before, self._files = self._files, world.snapshot(self._site)
        yield from world.surprises(before, self._files, step.get("changes", {}))
        arrived = self._seen[self._counted :]
        self._counted += len(arrived)
        if (requests := [it for it in arrived if it not in self._polled]) != step.get("requests", []):
            yield f"the server saw {requests}, not {step.get('requests', [])}"


def _problems_of(player: Player, case: Case) -> list[str]:
    polled, secrets = case.setup.get("polled", []), case.setup.get("secrets", [])
    witness = _Witness(player, polled)
    for number, written in enumerate(case.steps, 1):
        step = player.filled(written)
        reply = player.take(step)
        if step.get("do") == "meddle" or "policy" in step:
            witness.excuse_files()
        if problems := [*_mismatches(step, reply), *witness.surprises(step)]:
            return [f"step {number}: {problem}" for problem in problems]

    records = {"a later look": player.records().encode()} if secrets else {}
    code = player.server.close()
    problems = [f"at the end: {surprise}" for surprise in witness.surprises({})]
    problems += [f"the server exited with {code}"] * (code != 0)
    problems += [f"{request} never came" for request in polled if request not in player.provider.seen]
    if secrets:
        for place, content in (records | world.stored(player.site)).items():
            problems += [f"{place} holds {secret}" for secret in secrets if secret.encode() in content]
    return problems


def _mismatches(step: Json, reply: Json) -> Iterator[str]:
    if "expect" in step and not fits(outcome_of(reply), step["expect"]):
        yield f"expected {step['expect']}, got {outcome_of(reply)}"
    for path, value in step.get("shows", {}).items():
        found = at(reply, path)
        # As JSON, so that true is not 1. An error may go on after its code.
        if not (fits(str(found), value) if path.endswith("error") else json.dumps(found) == json.dumps(value)):
            yield f"{path} is {found!r}, not {value!r}"
    yield from (f"the reply holds {text}" for text in step.get("lacks", []) if text in json.dumps(reply))
