"""Each fault falls `times` times on a home that is under the crash eval's load, and is followed by its audit."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Future

from evals.crash import processes
from evals.crash.clients import STORE_REFUSALS, Mix
from evals.crash.findings import Findings, Violation
from evals.crash.fleet import SERVERS
from evals.crash.trial import Trial, trial
from evals.faults import disks
from evals.faults.tracing import failing_syncs, require_tracing
from evals.mcp import Json, RefusedError, Server, execution_of, reply_of
from evals.site import Site, wait_for

FAULTS = "faults"
ON_A_BAD_DISK = Mix(sound_disk=False)


@contextlib.contextmanager
def _fault(under_way: Trial, store_may_fail: bool = True) -> Iterator[None]:
    """Strikes at a seeded moment. Afterwards work must resume with nobody's help."""
    under_way.await_progress(under_way.chance.randint(5, 40))
    wait_for("every server is up", lambda: len(under_way.fleet.servers()) == SERVERS)
    under_way.fleet.store_may_fail = store_may_fail
    yield
    under_way.findings.count(FAULTS)
    under_way.await_progress(10)


def _plan(under_way: Trial, server: Server) -> Json:
    """A change to try while the fault is in force."""
    task = server.call("melra_plan", under_way.world.post(f"probe{under_way.findings.counts[FAULTS]}"))
    under_way.promises.hear_task(task)
    return task


def _expect_refusal(under_way: Trial, answer: Future[Json], error: str) -> None:
    try:
        said = f"an answer: {reply_of(answer, 60)}"
    except RefusedError as refusal:
        said = str(refusal)
    under_way.findings.require(said.startswith(error), Violation.WRONG_ANSWER, f"expected {error}, got {said}")


def _expect_unsent(under_way: Trial, task: Json) -> None:
    name = task["request"]["goal"]
    sent = under_way.world.dispatches()[name]
    under_way.findings.require(not sent, Violation.UNCLAIMED, f"{name} was sent while no claim could be stored")


def _await_refusal(findings: Findings) -> None:
    before = findings.counts[STORE_REFUSALS]
    wait_for("the store has refused a call", lambda: findings.counts[STORE_REFUSALS] > before, 60)


def full_disk(site: Site, seed: int, findings: Findings, times: int) -> None:
    with disks.tmpfs(site.root / "disk", 128) as disk:
        disks.move_onto(site, disk)
        with trial(site, seed, findings, ON_A_BAD_DISK) as under_way:
            for turn in range(times):
                with _fault(under_way):
                    server = under_way.fleet.any_server(under_way.chance)
                    task = _plan(under_way, server)
                    with disks.filled(disk):
                        _expect_refusal(under_way, server.begin("melra_execute", execution_of(task)), "store_full")
                        _expect_unsent(under_way, task)
                        if turn % 2:
                            # The next holder has to open the store with no room at all.
                            with under_way.fleet.down():
                                pass
                        time.sleep(under_way.chance.uniform(0.1, 0.5))


def failed_sync(site: Site, seed: int, findings: Findings, times: int) -> None:
    """Every sync fails, or in odd turns only some do. The data still reaches the disk; `failing_device` loses it."""
    log = site.root / "syncs"
    require_tracing(log)
    with trial(site, seed, findings, ON_A_BAD_DISK) as under_way:
        fleet, chance = under_way.fleet, under_way.chance
        for turn in range(times):
            # Under the lock no untraced process starts, which could take the store over.
            with _fault(under_way), fleet.lock:
                fleet.kill(*(member for member in fleet.members if not member.server))
                server, pids = fleet.any_server(chance), [member.process.pid for member in fleet.members]
                if turn % 2:
                    with failing_syncs(pids, log, f"{chance.randint(1, 9)}+{chance.randint(5, 15)}"):
                        wait_for("some syncs have failed", lambda: log.read_text().count("INJECTED") >= 5, 60)
                else:
                    task = _plan(under_way, server)
                    with failing_syncs(pids, log):
                        answer = server.begin("melra_execute", execution_of(task))
                        _expect_refusal(under_way, answer, "store_unavailable")
                        _expect_unsent(under_way, task)
                findings.count("syncs that failed", log.read_text().count("INJECTED"))


def failing_device(site: Site, seed: int, findings: Findings, times: int) -> None:
    """The file system has room but the device under it has none, so writes are accepted and then really lost."""
    with (
        disks.tmpfs(site.root / "backing", 512) as backing,
        disks.Image(backing / "image", site.root / "disk").mounted() as image,
    ):
        disks.move_onto(site, image.folder)
        with trial(site, seed, findings, ON_A_BAD_DISK) as under_way:
            disks.sync(image.folder)
            for _ in range(times):
                with _fault(under_way), contextlib.ExitStack() as repair:
                    with disks.filled(backing):
                        _await_refusal(findings)
                        time.sleep(under_way.chance.uniform(0, 0.3))
                        repair.enter_context(under_way.fleet.down())
                    image.cut_power()


def frozen_holder(site: Site, seed: int, findings: Findings, times: int) -> None:
    with trial(site, seed, findings, Mix()) as under_way:
        fleet = under_way.fleet
        for _ in range(times):
            with _fault(under_way):
                holder = wait_for(
                    "a server holds the store", lambda: it if (it := fleet.holder()) and it.server else None
                )
                guest = next(server for server in fleet.servers() if server is not holder.server)
                task, pid = _plan(under_way, guest), holder.process.pid
                processes.freeze(pid)
                try:
                    answer, error = (
                        guest.begin("melra_execute", execution_of(task)),
                        f"store_unresponsive: process {pid} ",
                    )
                    newcomer = site.command("tasks")
                    findings.require(error in newcomer.stderr, Violation.WRONG_ANSWER, f"tasks said {newcomer.stderr}")
                    _expect_refusal(under_way, answer, error)
                    _expect_unsent(under_way, task)
                finally:
                    os.kill(pid, signal.SIGCONT)


def power_loss(site: Site, seed: int, findings: Findings, times: int) -> None:
    """The work goes on from each copy, so a claim that a copy lacks shows as a repeated or unclaimed effect."""
    with disks.Image(site.root / "image", site.root / "disk").mounted() as image:
        disks.move_onto(site, image.folder)
        with trial(site, seed, findings, ON_A_BAD_DISK) as under_way:
            disks.sync(image.folder)
            canary = image.folder / "canary"
            for _ in range(times):
                with _fault(under_way, store_may_fail=False), under_way.fleet.down():
                    canary.write_text("never synced")
                    image.cut_power()
                    lost = not canary.exists() or not canary.read_text()
                    findings.count("cuts that lost an unsynced file", lost)
                    canary.unlink(missing_ok=True)
            findings.require(findings.counts["cuts that lost an unsynced file"], Violation.IDLE, "no cut lost anything")
