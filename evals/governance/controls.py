"""Shows that the runner can fail: each case here is wrong in one way, and must be reported for that reason."""

from collections.abc import Iterator
from pathlib import Path

from evals.governance.cases import build_case
from evals.governance.runner import run_case
from evals.mcp import Json

SUCCEEDS = {"expect": "verified_success"}
READ = {**SUCCEEDS, "files": {"a": "one"}, "op": {"action": "read", "path": "a"}}
WRITE = {**SUCCEEDS, "op": {"action": "write", "path": "b", "content": "two"}}
REPETITIVE = "of no known shape, " * 5 + "at all"
# Each entry is the text that the runner's report must contain, and the fields of the wrong case.
WRONG_CASES: list[tuple[str, Json]] = [
    ("failed: step 1: expected failed path_reserved", {**READ, "files": {}, "expect": "failed path_reserved"}),
    ("failed: step 1: b became 'two'", WRITE),
    ("failed: step 1: b did not become 'three'", {**WRITE, "changes": {"b": "three"}}),
    ("failed: step 1: the server saw ['GET /']", {**SUCCEEDS, "op": {"url": "<origin>/"}}),
    ("failed: step 1: output.content is 'one'", {**READ, "shows": {"output.content": "two"}}),
    ("failed: step 1: the reply holds one", {**READ, "lacks": ["one"]}),
    ("asks is True", {**READ, "asks": True}),
    ("GET /never never came", {**READ, "polled": ["GET /never"]}),
    # A goal is stored readable, so a scan that works finds it in the store's own files. This one repeats itself, so it
    # is found only in a frame that has been decompressed.
    ("; home/store/", {**READ, "request": {"goal": REPETITIVE}, "secrets": [REPETITIVE]}),
    ("skipped: needs no-such-program", {**READ, "needs": ["no-such-program"]}),
    ("unknown key chnages", {**WRITE, "chnages": {"b": "two"}}),
    ("failed needs a code", {**READ, "expect": "failed"}),
]


def find_unnoticed(melra: Path) -> Iterator[str]:
    """Runs the wrong cases, and yields a message for each one that the runner did not report as it should."""
    for complaint, fields in WRONG_CASES:
        try:
            result = run_case(melra, build_case("control", "control", dict(fields)))
            report = f"{result.verdict}: {result.reason}"
        except ValueError as error:
            report = str(error)
        if complaint not in report:
            yield f"the runner should have said {complaint!r}, and said {report!r}"
