"""The promises that are checked, and a tally of what was seen."""

import sys
import threading
from collections import Counter
from enum import StrEnum


class Violation(StrEnum):
    REPEATED = "repeated effects"
    UNCLAIMED = "effects without a stored claim"
    LOST = "acknowledged records lost or changed"
    FALSE_SUCCESS = "false verified_success"
    FALSE_FAILURE = "false 'not applied'"
    ORPHAN = "orphan processes"
    UNOPENED = "failures to open the home, or unasked exits"
    UNSETTLED = "tasks not settled unaided"
    UNFINISHED = "runs that cannot be finished"
    DISORDER = "steps or rollbacks missing or out of order"
    OVERSPENT = "grants overspent"
    WRONG_ANSWER = "unexpected errors or answers"
    IDLE = "things that should have been exercised and were not"


class Findings:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.violations: dict[Violation, list[str]] = {kind: [] for kind in Violation}
        self._lock = threading.Lock()

    def count(self, what: str, by: int = 1) -> None:
        with self._lock:
            self.counts[what] += by

    def require(self, holds: object, kind: Violation, detail: str) -> None:
        if not holds:
            self.add(kind, detail)

    def add(self, kind: Violation, detail: str) -> None:
        with self._lock:
            if detail not in self.violations[kind]:
                self.violations[kind].append(detail)

    def total(self) -> int:
        return sum(map(len, self.violations.values()))

    def explain(self, heading: str) -> None:
        """The first few violations of each kind, on stderr. The JSON report has them all."""
        lines = [f"  {kind}: {detail:.600}" for kind, details in self.violations.items() for detail in details[:3]]
        print(heading, *lines, sep="\n", file=sys.stderr)
