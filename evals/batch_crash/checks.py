"""Compares what the API saw with what MELRA promises for a batch job."""

import itertools
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime

from evals.batch_crash.api import Phase, Request
from evals.batch_crash.job import Job
from evals.crash.findings import Violation
from evals.mcp import Json

NOT_APPLIED = "reconciliation_confirms_effect_not_applied"
# MELRA stores times in whole milliseconds.
ROUNDING_S = 0.002
# Outcomes that are closer together than this may have been committed in either order.
OVERLAP_S = 0.1
WAITS_ACROSS_A_RESTART = "delays within which a new process started"


@dataclass(frozen=True)
class RetryRule:
    max_attempts: int
    delay_ms: int
    max_delay_ms: int

    def definition(self) -> Json:
        limits = {"maxAttempts": self.max_attempts, "delayMs": self.delay_ms, "maxDelayMs": self.max_delay_ms}
        return {**limits, "on": ["http_status:503"]}

    def least_delay_s(self, failures: int) -> float:
        return min(self.delay_ms << (failures - 1), self.max_delay_ms) / 1000


def check_imports(job: Job, left_out: Container[int], publications: int) -> None:
    """Checks that each item was imported once, except for those that must be `left_out`."""
    catalogue = job.api.catalogue
    for item in range(catalogue.size):
        _check_count(job, f"the import of item {item}", catalogue.imports[item], int(item not in left_out))
        statuses = [request.status for request in job.api.requests_of(Phase.IMPORT, item)]
        job.findings.require(201 not in statuses[:-1], Violation.REPEATED, f"{job.label}: item {item} got {statuses}")
    _check_count(job, "the publication", catalogue.publications, publications)


def check_attempts(job: Job, rule: RetryRule) -> None:
    """Checks each item's requests against its tasks, `maxAttempts` and the delays."""
    tasks = job.tasks()
    for item in range(job.api.catalogue.size):
        attempts = [task for task in _imports_of(item, tasks) if task["status"] in ("failed", "verified_success")]
        requests = job.api.requests_of(Phase.IMPORT, item)
        errors = [attempt.get("error", "") for attempt in attempts]
        detail = f"{job.label}: item {item} had {len(requests)} requests, and attempts that ended with {errors}"
        is_imported = job.api.catalogue.imports[item] > 0

        job.findings.require(len(requests) <= len(attempts) <= rule.max_attempts, Violation.ATTEMPT_ADDED, detail)
        job.findings.require(is_imported or len(attempts) >= rule.max_attempts, Violation.ATTEMPT_LOST, detail)
        # A kill between a claim and its request leaves an attempt that only reconciliation can end.
        unsent = len(attempts) - len(requests)
        job.findings.require(unsent <= errors.count(NOT_APPLIED), Violation.ATTEMPT_LOST, detail)
        job.count("attempts", len(attempts))
        job.count("attempts that a kill stopped between claim and request", max(unsent, 0))
        job.count("items that used every attempt", not is_imported)
        _check_delays(job, rule, item, requests, errors if unsent == 0 else [])


def check_rollback(job: Job) -> None:
    """Checks that each import was taken back once, and none before a newer one."""
    catalogue = job.api.catalogue
    for item in range(catalogue.size):
        _check_count(job, f"the compensation of item {item}", catalogue.removals[item], catalogue.imports[item])

    tasks = job.tasks()
    recorded_at = {
        item: datetime.fromisoformat(task["updatedAt"]).timestamp()
        for item in catalogue.imports
        for task in _imports_of(item, tasks)
        if task["status"] == "verified_success"
    }
    applied_at = {request.item: request.arrived_at for request in job.api.requests if request.status == 201}
    undone = [request.item for request in job.api.requests if request.phase == Phase.ROLLBACK and request.status]
    for first, second in itertools.combinations(undone, 2):
        if first in recorded_at and second in applied_at and applied_at[second] > recorded_at[first] + OVERLAP_S:
            job.findings.add(Violation.OUT_OF_ORDER, f"{job.label}: item {first} was undone before the newer {second}")
    job.count("items taken back", len(undone))


def _check_delays(job: Job, rule: RetryRule, item: int, requests: list[Request], errors: list[str]) -> None:
    """`errors` has the recorded error of each request, or is empty if requests and attempts cannot be paired."""
    for index, (earlier, later) in enumerate(itertools.pairwise(requests)):
        least_s = rule.least_delay_s(index + 1)
        # A process that was killed before it stored the answer cannot pass its `Retry-After` on.
        if errors and errors[index] == "http_status:503":
            least_s = max(least_s, job.api.catalogue.retry_after.get(item, 0))
        waited_s = later.arrived_at - earlier.arrived_at
        detail = f"{job.label}: item {item} waited {waited_s:.3f} s of {least_s} s after request {index + 1}"
        job.findings.require(waited_s >= least_s - ROUNDING_S, Violation.DELAY_CUT_SHORT, detail)
        job.count(WAITS_ACROSS_A_RESTART, any(0 < start - earlier.arrived_at < least_s for start in job.started_at))


def _check_count(job: Job, effect: str, count: int, expected: int) -> None:
    violation = Violation.REPEATED if count > expected else Violation.OUT_OF_ORDER
    job.findings.require(count == expected, violation, f"{job.label}: {effect} happened {count} times, not {expected}")


def _imports_of(item: int, tasks: list[Json]) -> list[Json]:
    return [task for task in tasks if task["request"]["goal"] == f"Import item {item}"]
