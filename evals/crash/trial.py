"""A trial is one store under load, from its first process to its audit. The caller injects the kills or faults."""

import contextlib
import fcntl
import random
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

from evals.crash import processes
from evals.crash.audit import Audit
from evals.crash.clients import Clients, WorkloadMix
from evals.crash.findings import Findings, Violation
from evals.crash.old_history import OldHistory
from evals.crash.pool import ProcessPool
from evals.crash.replies import ReplyLog
from evals.crash.workload import Workload
from evals.installation import Installation, wait_for
from evals.mcp import RefusedError, ServerExitedError
from evals.provider import CountingProvider


@dataclass
class Trial:
    """The parts of a running trial that the code which injects faults needs."""

    installation: Installation
    workload: Workload
    pool: ProcessPool
    clients: Clients
    replies: ReplyLog
    findings: Findings
    rng: random.Random

    def await_progress(self, effects: int) -> None:
        """Waits for more effects. Counting work, not time, tests a slow machine as hard as a fast one."""
        applied = self.workload.provider.applied
        goal = len(applied) + effects
        wait_for("more effects arrive", lambda: len(applied) >= goal, 60)


@contextlib.contextmanager
def run_trial(installation: Installation, seed: int, findings: Findings, mix: WorkloadMix) -> Iterator[Trial]:
    """Keeps servers and clients running during the block, then audits the store and checks for leftovers."""
    with CountingProvider(seed) as provider, (installation.root / "gate").open("w") as gate:
        # The detached children of the workload's commands wait on this lock, so an orphan stays to be found.
        fcntl.flock(gate, fcntl.LOCK_EX)
        # A killed server can leave a command's temporary folder behind, and this way it goes with the installation.
        temporary = installation.root / "tmp"
        temporary.mkdir(exist_ok=True)
        installation.env["TMPDIR"] = str(temporary)
        workload = Workload(installation, provider)
        installation.set_policy(workload.policy())
        old_history = OldHistory(installation) if mix.old_history else None
        pool = ProcessPool(installation, findings)
        replies = ReplyLog(workload, findings)
        rng = random.Random(seed)
        clients = Clients(installation, workload, pool, replies, findings, mix, old_history)
        pool.start()
        try:
            clients.start(seed)
            try:
                yield Trial(installation, workload, pool, clients, replies, findings, rng)
            finally:
                clients.stop()
            pool.store_may_fail = False
            # Restart every server, so that the audit reads what is on disk and not a survivor's memory.
            with pool.all_down():
                pass
            Audit(installation, pool.any_server(rng), workload, replies, findings).run(old_history)
        except (TimeoutError, ServerExitedError, RefusedError):
            findings.add(Violation.WRONG_ANSWER, traceback.format_exc(-2))
        finally:
            pool.close()
        _check_leftovers(installation, findings)


def _check_leftovers(installation: Installation, findings: Findings) -> None:
    """Checks that no process is left running, and that the log shows no damage and no panic."""
    # Guards take up to a second over a command that ignores SIGTERM.
    with contextlib.suppress(TimeoutError):
        wait_for("every process has gone", lambda: not processes.working_in(installation.workspace), 15)
    for orphan in processes.working_in(installation.workspace):
        findings.add(Violation.ORPHAN, orphan)
    for line in installation.log.read_text().splitlines():
        findings.require("store_damaged" not in line, Violation.UNEXPECTED_EXIT, line)
        findings.require("panicked at" not in line, Violation.WRONG_ANSWER, line)
