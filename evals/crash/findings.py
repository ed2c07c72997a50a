"""The guarantees that a trial checks, and a tally of what it saw."""

import sys
import threading
from collections import Counter
from enum import StrEnum


class Violation(StrEnum):
    """A way in which a trial can fail. Each value is the label of a row in the report."""

    REPEATED = "repeated effects"
    UNCLAIMED = "effects without a stored claim"
    LOST = "acknowledged records lost or changed"
    FALSE_SUCCESS = "false verified_success"
    FALSE_FAILURE = "false 'not applied'"
    ORPHAN = "orphan processes"
    UNEXPECTED_EXIT = "failures to open the home, or unasked exits"
    UNSETTLED = "tasks not settled unaided"
    UNFINISHED = "runs that cannot be finished"
    OUT_OF_ORDER = "steps or rollbacks missing or out of order"
    ATTEMPT_LOST = "attempts lost"
    ATTEMPT_ADDED = "attempts added"
    DELAY_CUT_SHORT = "delays cut short"
    OVERSPENT = "grants overspent"
    WRONG_ANSWER = "unexpected errors or answers"
    NOT_EXERCISED = "things that should have been exercised and were not"


# Only `evals.batch_crash` looks for these.
BATCH_ONLY = [Violation.ATTEMPT_LOST, Violation.ATTEMPT_ADDED, Violation.DELAY_CUT_SHORT]


class Findings:
    """The counts of what happened, and the violations that were found. Any thread may add to them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.violations: dict[Violation, list[str]] = {kind: [] for kind in Violation}
        self._lock = threading.Lock()

    def count(self, label: str, by: int = 1) -> None:
        with self._lock:
            self.counts[label] += by

    def require(self, holds: object, kind: Violation, detail: str) -> None:
        """Records a violation unless `holds` is true."""
        if not holds:
            self.add(kind, detail)

    def add(self, kind: Violation, detail: str) -> None:
        with self._lock:
            if detail not in self.violations[kind]:
                self.violations[kind].append(detail)

    def merge(self, counts: Counter[str], violations: dict[Violation, list[str]]) -> None:
        """Adds what another process found."""
        with self._lock:
            self.counts.update(counts)
            for kind, details in violations.items():
                self.violations[kind] += details

    def violation_count(self) -> int:
        """Returns the number of violations."""
        return sum(map(len, self.violations.values()))

    def print_violations(self, heading: str) -> None:
        """Prints the first few violations of each kind on stderr. The JSON report has them all."""
        lines = [f"  {kind}: {detail:.600}" for kind, details in self.violations.items() for detail in details[:3]]
        print(heading, *lines, sep="\n", file=sys.stderr)
