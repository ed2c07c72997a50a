"""The ways in which the batch example is run and killed. Each scenario has a catalogue that suits it."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from evals.batch_crash.api import Aim, Moment, Phase
from evals.batch_crash.checks import WAITS_ACROSS_A_RESTART, RetryRule, check_attempts, check_imports, check_rollback
from evals.batch_crash.job import Job
from evals.crash.findings import Violation
from examples.workflows.batch_api import Catalogue

EXAMPLE_KILLS = 10
# The delays are longer than a restart, so that one which a restart cut short would show.
SLOW_RETRY = RetryRule(max_attempts=4, delay_ms=700, max_delay_ms=1400)
NEVER_RECOVERS = 1000
HELD_MOMENTS = [Moment.BEFORE_EFFECT, Moment.BEFORE_ANSWER]


@dataclass(frozen=True)
class Scenario:
    catalogue: Callable[[], Catalogue]
    play: Callable[[Job], None]
    # A run of the eval in which one of these counts stayed at zero has shown too little.
    must_count: list[str]


def random_aims(job: Job, phase: Phase, kills: int, requests: int) -> list[Aim]:
    """Spreads kills at random over the next `requests` requests of `phase`."""
    counts = sorted(job.rng.sample(range(1, requests + 1), kills))
    return [Aim(phase, job.api.counts[phase] + count, job.rng.choice(list(Moment))) for count in counts]


def play_example(job: Job) -> None:
    """Kills the example ten times, then mends the broken items and redoes them."""
    catalogue = job.api.catalogue
    first = random_aims(job, Phase.PAGES, job.rng.randint(0, 1), 3)
    # The process may end before a kill that comes after its last answer.
    last = [Aim(Phase.PUBLISH, 1, job.rng.choice(HELD_MOMENTS))] * job.rng.randint(0, 1)
    imports = random_aims(job, Phase.IMPORT, EXAMPLE_KILLS - len(first) - len(last), catalogue.size - 40)
    job.plan()
    job.run("partially_complete", first + imports + last)
    job.findings.require(job.kills == EXAMPLE_KILLS, Violation.NOT_EXERCISED, f"{job.label}: {job.kills} kills")
    check_imports(job, left_out=catalogue.broken, publications=1)

    report = json.loads((job.installation.workspace / "batch-report.json").read_text())
    reported = (report["imported"], [item["id"] for item in report["failed"]])
    is_right = reported == (len(catalogue.imports), sorted(catalogue.broken))
    job.findings.require(is_right, Violation.WRONG_ANSWER, f"{job.label}: the report says {reported}")

    catalogue.broken.clear()
    job.command("workflow", "retry", job.id)
    job.approve()
    job.run("verified_complete")
    check_imports(job, left_out=(), publications=1)


def flaky_catalogue() -> Catalogue:
    """Every item is flaky. Some recover early, some at their last attempt, and some never."""
    outages = [1, NEVER_RECOVERS, 3, 2, NEVER_RECOVERS, 3, 2, NEVER_RECOVERS]
    return Catalogue(size=len(outages), outages=Counter(dict(enumerate(outages))), retry_after={1: 2}, broken=set())


def play_attempts(job: Job) -> None:
    """Kills the job while its items wait for their next attempts."""
    job.plan(SLOW_RETRY.definition())
    # The first kill comes once every item has been refused, so that most of them are waiting.
    job.run(
        "partially_complete",
        [
            Aim(Phase.IMPORT, job.api.catalogue.size, Moment.AFTER_ANSWER),
            *random_aims(job, Phase.IMPORT, kills=5, requests=20),
        ],
    )
    check_attempts(job, SLOW_RETRY)
    # A kill may use up the attempt at which an item would have recovered.
    refused = {item for item in range(job.api.catalogue.size) if not job.api.catalogue.imports[item]}
    check_imports(job, left_out=refused, publications=1)


def play_rollback(job: Job) -> None:
    """Answers no, and kills the rollback. Earlier kills leave imports that only reconciliation knows of."""
    catalogue = job.api.catalogue
    imports = random_aims(job, Phase.IMPORT, kills=2, requests=catalogue.size - 10)
    job.plan()
    job.run("failed", imports + random_aims(job, Phase.ROLLBACK, kills=7, requests=catalogue.size - 10), answer="no")
    # Running a finished rollback again must send nothing.
    job.run("failed")
    check_imports(job, left_out=catalogue.broken, publications=0)
    check_rollback(job)


def play_second_try(job: Job) -> None:
    """Mends the broken items in two goes. Each time it kills `workflow retry`, and then the run that follows."""
    catalogue = job.api.catalogue
    job.plan()
    job.run("partially_complete")
    for mended_count, expected in [(len(catalogue.broken) // 2, "partially_complete"), (None, "verified_complete")]:
        reopened = sorted(catalogue.broken)
        catalogue.broken.difference_update(reopened[:mended_count])
        job.retry_with_kills()

        sent = job.api.counts[Phase.IMPORT]
        job.run("awaiting_approval")
        is_unsent = job.api.counts[Phase.IMPORT] == sent
        job.findings.require(is_unsent, Violation.WRONG_ANSWER, f"{job.label}: items were sent under an old approval")

        job.approve()
        job.run(expected, random_aims(job, Phase.IMPORT, kills=2, requests=len(reopened)))
        check_imports(job, left_out=catalogue.broken, publications=1)


SCENARIOS = {
    "example": Scenario(Catalogue, play_example, [f"kills while {Phase.IMPORT}"]),
    "attempts": Scenario(flaky_catalogue, play_attempts, [WAITS_ACROSS_A_RESTART, "items that used every attempt"]),
    "rollback": Scenario(
        lambda: Catalogue(size=40, broken={7, 33}), play_rollback, [f"kills while {Phase.ROLLBACK}", "items taken back"]
    ),
    "second-try": Scenario(
        lambda: Catalogue(size=40, retry_after={}, broken=set(range(0, 40, 2))),
        play_second_try,
        [f"kills while {Phase.IMPORT}"],
    ),
}
