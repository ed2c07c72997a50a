"""Shows that the runner can fail: each case here is wrong in one way, and must be reported for that reason."""

from collections.abc import Iterator
from pathlib import Path

from evals.governance.cases import case_of
from evals.governance.runner import play
from evals.mcp import Json

DONE = {"expect": "verified_success"}
READ = {**DONE, "files": {"a": "one"}, "op": {"action": "read", "path": "a"}}
WRITE = {**DONE, "op": {"action": "write", "path": "b", "content": "two"}}
# What the report must say, and the case.
WRONG: list[tuple[str, Json]] = [
    ("failed: step 1: expected failed path_reserved", {**READ, "files": {}, "expect": "failed path_reserved"}),
    ("failed: step 1: b became 'two'", WRITE),
    ("failed: step 1: b did not become 'three'", {**WRITE, "changes": {"b": "three"}}),
    ("failed: step 1: the server saw ['GET /']", {**DONE, "op": {"url": "<origin>/"}}),
    ("failed: step 1: output.content is 'one'", {**READ, "shows": {"output.content": "two"}}),
    ("failed: step 1: the reply holds one", {**READ, "lacks": ["one"]}),
    ("asks is True", {**READ, "asks": True}),
    ("GET /never never came", {**READ, "polled": ["GET /never"]}),
    # A goal is stored readable, so a scan that works finds it in the store's own files.
    ("; home/store/", {**READ, "request": {"goal": "of no known shape"}, "secrets": ["of no known shape"]}),
    ("skipped: needs no-such-program", {**READ, "needs": ["no-such-program"]}),
    ("unknown key chnages", {**WRITE, "chnages": {"b": "two"}}),
    ("failed needs a code", {**READ, "expect": "failed"}),
]


def unnoticed(melra: Path) -> Iterator[str]:
    for complaint, fields in WRONG:
        try:
            result = play(melra, case_of("control", "control", dict(fields)))
            report = f"{result.verdict}: {result.why}"
        except ValueError as error:
            report = str(error)
        if complaint not in report:
            yield f"the runner should have said {complaint!r}, and said {report!r}"
