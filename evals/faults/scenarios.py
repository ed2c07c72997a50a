"""The fault scenarios.

Each injects its fault `times` times into a home under the crash eval's load, and is followed by that eval's audit.
"""

import contextlib
import functools
import itertools
import json
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Future

from evals.crash import processes
from evals.crash.clients import STORE_REFUSALS, WorkloadMix
from evals.crash.findings import Findings, Violation
from evals.crash.pool import SERVERS
from evals.crash.store_work import HolderStopper, StoreWork
from evals.crash.trial import Trial, run_trial
from evals.faults import disks
from evals.faults.tracing import failing_syncs, require_tracing
from evals.installation import Installation, wait_for
from evals.mcp import Json, McpServer, RefusedError, await_reply, execute_arguments

FAULTS = "faults"
ON_A_BAD_DISK = WorkloadMix(sound_disk=False)
CUTS_DURING = {work: f"cuts {work.strip()}" for work in StoreWork}
# The moments of successive power cuts: during some work of the store's own, or with `None` at a random time.
POWER_CUT_MOMENTS = [None, StoreWork.INDEX_WRITE, None, StoreWork.PRUNE, None, None, StoreWork.SEGMENT_CHANGE, None]


@contextlib.contextmanager
def _fault_round(trial: Trial, store_may_fail: bool = True) -> Iterator[None]:
    """Lets the block inject a fault at a seeded moment. Afterwards, work must resume unaided."""
    trial.await_progress(trial.rng.randint(5, 40))
    wait_for("every server is up", lambda: len(trial.pool.servers()) == SERVERS)
    trial.pool.store_may_fail = store_may_fail
    yield
    trial.findings.count(FAULTS)
    trial.await_progress(10)


def _plan_probe(trial: Trial, server: McpServer) -> Json:
    """Plans a change for the caller to execute while the fault is in force."""
    task = server.call("melra_plan", trial.workload.post_request(f"probe{trial.findings.counts[FAULTS]}"))
    trial.replies.record_task(task)
    return task


def _expect_refusal(trial: Trial, answer: Future[Json], error: str) -> None:
    try:
        outcome = f"an answer: {await_reply(answer, 60)}"
    except RefusedError as refusal:
        outcome = str(refusal)
    trial.findings.require(outcome.startswith(error), Violation.WRONG_ANSWER, f"expected {error}, got {outcome}")


def _expect_unsent(trial: Trial, task: Json) -> None:
    name = task["request"]["goal"]
    sent = trial.workload.dispatch_counts()[name]
    trial.findings.require(not sent, Violation.UNCLAIMED, f"{name} was sent while no claim could be stored")


def _expect_failing_store_check(trial: Trial) -> None:
    checks = json.loads(trial.installation.command("doctor").stdout)["checks"]
    statuses = [check["status"] for check in checks if check["name"] == "store"]
    trial.findings.require(statuses == ["fail"], Violation.WRONG_ANSWER, f"doctor's check of the store: {statuses}")


def _await_refusal(findings: Findings) -> None:
    before = findings.counts[STORE_REFUSALS]
    wait_for("the store has refused a call", lambda: findings.counts[STORE_REFUSALS] > before, 60)


def full_disk(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Fills the home's disk. A change must be refused and not sent, and work must resume once there is room."""
    with disks.tmpfs(installation.root / "disk", 128) as disk:
        disks.move_onto(installation, disk)
        with run_trial(installation, seed, findings, ON_A_BAD_DISK) as trial:
            for round_number in range(times):
                with _fault_round(trial):
                    task = _plan_probe(trial, trial.pool.any_server(trial.rng))
                    with disks.no_free_space(disk):
                        # The holder goes on until it has used up the padding at the end of its log.
                        _await_refusal(findings)
                        if round_number % 2:
                            # The next holder has to open the store with no room at all, and takes no commit.
                            with trial.pool.all_down():
                                pass
                            server = trial.pool.any_server(trial.rng)
                            answer = server.start_call("melra_execute", execute_arguments(task))
                            _expect_refusal(trial, answer, "store_full")
                            _expect_unsent(trial, task)
                        time.sleep(trial.rng.uniform(0.1, 0.5))


def failed_sync(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Makes every sync fail, or in odd rounds only some.

    The data still reaches the disk, unlike in `failing_device`.
    """
    log = installation.root / "syncs"
    require_tracing(log)
    with run_trial(installation, seed, findings, ON_A_BAD_DISK) as trial:
        pool = trial.pool
        rng = trial.rng
        for round_number in range(times):
            # Under the lock no untraced process starts, which could take the store over.
            with _fault_round(trial), pool.lock:
                pool.kill(*(member for member in pool.members if not member.server))
                server = pool.any_server(rng)
                pids = [member.process.pid for member in pool.members]
                if round_number % 2:
                    with failing_syncs(pids, log, f"{rng.randint(1, 9)}+{rng.randint(5, 15)}"):
                        wait_for("some syncs have failed", lambda: log.read_text().count("INJECTED") >= 5, 60)
                else:
                    task = _plan_probe(trial, server)
                    with failing_syncs(pids, log):
                        answer = server.start_call("melra_execute", execute_arguments(task))
                        _expect_refusal(trial, answer, "store_unavailable")
                        _expect_unsent(trial, task)
                findings.count("syncs that failed", log.read_text().count("INJECTED"))


def failing_device(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Fills the device under a file system that has room, so that writes are accepted and then really lost."""
    with (
        disks.tmpfs(installation.root / "backing", 512) as backing,
        disks.DiskImage(backing / "image", installation.root / "disk").mounted() as image,
    ):
        disks.move_onto(installation, image.folder)
        with run_trial(installation, seed, findings, ON_A_BAD_DISK) as trial:
            disks.sync(image.folder)
            for _ in range(times):
                with _fault_round(trial), contextlib.ExitStack() as repair:
                    with disks.no_free_space(backing):
                        _await_refusal(findings)
                        time.sleep(trial.rng.uniform(0, 0.3))
                        repair.enter_context(trial.pool.all_down())
                    image.cut_power()


def frozen_holder(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Stops the store's holder. Other processes must refuse to work, naming the holder, until it continues."""
    with run_trial(installation, seed, findings, WorkloadMix()) as trial:
        pool = trial.pool
        for _ in range(times):
            with _fault_round(trial):
                holder = wait_for("a server holds the store", pool.holding_server)
                guest = next(server for server in pool.servers() if server is not holder.server)
                task = _plan_probe(trial, guest)
                pid = holder.process.pid
                with processes.frozen(pid):
                    answer = guest.start_call("melra_execute", execute_arguments(task))
                    error = f"store_unresponsive: process {pid} "
                    listing = installation.command("tasks")
                    findings.require(error in listing.stderr, Violation.WRONG_ANSWER, f"tasks said {listing.stderr}")
                    _expect_failing_store_check(trial)
                    _expect_refusal(trial, answer, error)
                    _expect_unsent(trial, task)


def suspended_holder(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Suspends the store's holder as Ctrl-Z does. It must hand the store over first, so that no call fails."""
    with run_trial(installation, seed, findings, WorkloadMix()) as trial:
        pool = trial.pool
        for _ in range(times):
            with _fault_round(trial, store_may_fail=False):
                holder = wait_for("a server holds the store", pool.holding_server)
                guest = next(server for server in pool.servers() if server is not holder.server)
                task = _plan_probe(trial, guest)
                pid = holder.process.pid
                os.kill(pid, signal.SIGTSTP)
                try:
                    wait_for("the holder has stopped", functools.partial(processes.is_stopped, pid))
                    reply = guest.call("melra_execute", execute_arguments(task))
                    trial.replies.record_execution(reply)
                    status = reply["task"]["status"]
                    findings.require(status == "verified_success", Violation.WRONG_ANSWER, f"the probe is {status}")
                    listing = installation.command("tasks")
                    findings.require(listing.returncode == 0, Violation.WRONG_ANSWER, f"tasks said {listing.stderr}")
                finally:
                    os.kill(pid, signal.SIGCONT)


def power_loss(installation: Installation, seed: int, findings: Findings, times: int) -> None:
    """Cuts the disk's power.

    Work goes on from what had reached the disk, so a lost claim shows as a repeated or unclaimed effect.
    """
    with disks.DiskImage(installation.root / "image", installation.root / "disk").mounted() as image:
        disks.move_onto(installation, image.folder)
        mix = WorkloadMix(sound_disk=False, old_history=seed % 2 == 0)
        with run_trial(installation, seed, findings, mix) as trial:
            disks.sync(image.folder)
            canary = image.folder / "canary"
            for work in itertools.islice(itertools.cycle(POWER_CUT_MOMENTS), times):
                with _fault_round(trial, store_may_fail=False):
                    if work:
                        _, was_working = HolderStopper(trial).stop_during(work)
                        findings.count(CUTS_DURING[work], was_working)
                    with trial.pool.all_down():
                        canary.write_text("never synced")
                        image.cut_power()
                        lost = not canary.exists() or not canary.read_text()
                        findings.count("cuts that lost an unsynced file", lost)
                        canary.unlink(missing_ok=True)
            findings.require(
                findings.counts["cuts that lost an unsynced file"], Violation.NOT_EXERCISED, "no cut lost anything"
            )
