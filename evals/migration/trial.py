"""One trial: a saved home is restored, its upgrade is killed once or more, and the result is checked."""

import random
from dataclasses import dataclass
from pathlib import Path

from evals.crash.findings import Findings, Violation
from evals.mcp import Json, RefusedError, ServerExitedError
from evals.migration import checks
from evals.migration.killer import DONE, PHASES, kill_during_upgrade, measure_phases
from evals.migration.saved_home import FixedInstallation, read_expected
from evals.migration.views import file_request, read_views

KILLS = "kills during an upgrade"
LATE_KILLS = "kills that came too late"
KILLS_WITH_GUESTS = "kills while other processes waited"
RETURNS = "returns to the released version after a kill"
MAX_KILLS_PER_TRIAL = 3


def kills_in(phase: str) -> str:
    """Returns the label under which the kills in a phase are counted."""
    return f"  in phase {phase}"


@dataclass(frozen=True)
class Binaries:
    current: Path
    # Without the released version, the checks that need it are left out.
    released: Path | None


class Trials:
    """Runs any number of trials on one saved home."""

    def __init__(self, binaries: Binaries, saved_home: Path, findings: Findings) -> None:
        self._binaries = binaries
        self._saved_home = saved_home
        self._findings = findings
        with FixedInstallation(binaries.current) as installation:
            installation.restore(saved_home)
            self.phase_seconds = measure_phases(installation)

    def run_one(self, rng: random.Random) -> None:
        self._findings.count("homes")
        expected = read_expected(self._saved_home)
        with FixedInstallation(self._binaries.current) as installation:
            installation.restore(self._saved_home)
            try:
                for _ in range(rng.randint(1, MAX_KILLS_PER_TRIAL)):
                    if installation.is_format_1():
                        self._kill(installation, rng)
                    if installation.is_format_1() and rng.random() < 0.5:
                        self._return_to_released_version(installation, expected)
                self._check_upgraded_home(installation, expected)
            except (RefusedError, ServerExitedError) as error:
                self._findings.add(Violation.WRONG_ANSWER, f"{error!r} {installation.log.read_text()}")

    def _kill(self, installation: FixedInstallation, rng: random.Random) -> None:
        processes = rng.choice([1, 1, 3])
        aim = rng.choice(PHASES)
        phase, failures = kill_during_upgrade(installation, processes, aim, rng.uniform(0, self.phase_seconds[aim]))
        for log in failures:
            self._findings.add(Violation.UNEXPECTED_EXIT, log)
        if phase == DONE:
            self._findings.count(LATE_KILLS)
            return
        self._findings.count(KILLS)
        self._findings.count(kills_in(phase))
        self._findings.count(KILLS_WITH_GUESTS, processes > 1)

    def _return_to_released_version(self, installation: FixedInstallation, expected: Json) -> None:
        """Checks that the released version still finds the home whole, and has it add a task to `expected`.

        The next upgrade loses that task if it trusts anything that the killed one had copied.
        """
        if not self._binaries.released:
            return
        installation.melra = self._binaries.released
        server = installation.serve()
        for name in checks.find_changed_records(installation, server, expected):
            self._findings.add(Violation.LOST, f"{name}, as the released version reads it")
        task_id = server.plan_and_execute(file_request("read", "notes/keyed"))["task"]["id"]
        expected["taskIds"].append(task_id)
        expected["views"] |= read_views(installation, server, [task_id], expected["ids"]["run"])
        server.close()
        installation.melra = self._binaries.current
        self._findings.count(RETURNS)

    def _check_upgraded_home(self, installation: FixedInstallation, expected: Json) -> None:
        findings = self._findings
        server = installation.serve()
        for name in checks.find_changed_records(installation, server, expected):
            findings.add(Violation.LOST, name)
        findings.count("records compared", len(expected["views"]))
        for problem in checks.find_broken_work(installation, server, expected):
            findings.add(Violation.WRONG_ANSWER, problem)
        server.close()

        if problem_with_head := checks.verify_kept_head(installation, expected["head"]):
            findings.add(Violation.LOST, f"the kept audit head: {problem_with_head}")
        for name in checks.find_old_data(installation):
            findings.add(Violation.WRONG_ANSWER, f"store/{name} was left behind")
        if self._binaries.released:
            installation.melra = self._binaries.released
            refusal = installation.command("tasks").stderr
            findings.require("store_format_newer" in refusal, Violation.WRONG_ANSWER, f"released version: {refusal}")
