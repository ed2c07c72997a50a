"""Builds the undamaged homes with the real binary. Each has several segments, and an index that lacks the log's end."""

import fcntl
import random
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from evals import store_log
from evals.crash import processes
from evals.installation import Installation, wait_for
from evals.mcp import Json, McpServer

# The number of tasks in each segment. With fewer in each than in the one before, the index keeps several tables.
TASKS_PER_SEGMENT = [120, 40, 8]


@dataclass
class History:
    """What was asked of a home as it was built."""

    task_ids: list[str] = field(default_factory=list)
    run_ids: list[str] = field(default_factory=list)
    # The requests of changes that have been made. Each has an idempotency key.
    spent_requests: list[Json] = field(default_factory=list)


def build_homes(installation: Installation, rng: random.Random) -> tuple[dict[str, Path], History]:
    """Returns two homes with the same history, by the way in which their last process ended."""
    history = History()
    (installation.workspace / "in").write_text("text")
    # After a whole prune the log starts past segment 1, so a segment that is lost must be told from one that was freed.
    server = installation.serve()
    _work(server, history, 4, rng)
    installation.command("prune", "--older-than", "1d").check_returncode()
    server.close()

    for tasks in TASKS_PER_SEGMENT[:-1]:
        server = installation.serve()
        _work(server, history, tasks, rng)
        server.close()
        _start_segment(installation)

    server = installation.serve()
    _work(server, history, TASKS_PER_SEGMENT[-1], rng)
    # The files of a stopped process are those that SIGKILL would leave. Copying them lets one history end both ways.
    with processes.frozen(server.process.pid):
        killed = shutil.copytree(installation.home, installation.root / "killed", ignore=shutil.ignore_patterns("run"))
    server.close()
    closed = shutil.copytree(installation.home, installation.root / "closed", ignore=shutil.ignore_patterns("run"))
    return {"closed": closed, "killed": killed}, history


def _work(server: McpServer, history: History, tasks: int, rng: random.Random) -> None:
    """Runs a workflow, and this many tasks: reads, writes of several sizes, and writes that stay waiting."""
    read = {"goal": "read", "operation": {"kind": "file", "action": "read", "path": "in"}}
    nodes = [{"id": "fan", "type": "parallel", "branches": [[read]] * 3}]
    definition = {"schemaVersion": "1.1.0", "name": "reads", "nodes": nodes}
    run_id = server.call("melra_workflow_plan", {"definition": definition})["id"]
    advanced = server.call("melra_workflow_advance", {"workflowId": run_id, "until": "blocked"})
    history.run_ids.append(run_id)
    history.task_ids += [task["id"] for task in advanced["tasks"]]

    for number in range(tasks):
        name = f"file{len(history.task_ids)}"
        # The longest content needs a frame of its own, so its group has several.
        content = rng.randbytes(20_000 if number % 8 == 3 else 20).hex()
        write = {"goal": name, "operation": {"kind": "file", "action": "write", "path": name, "content": content}}
        if number % 4 == 1:
            task = server.call("melra_plan", write)
        elif number % 4 == 3:
            history.spent_requests.append({**write, "idempotencyKey": name})
            task = server.plan_and_execute(history.spent_requests[-1])["task"]
        else:
            task = server.plan_and_execute(read)["task"]
        history.task_ids.append(task["id"])


def _start_segment(installation: Installation) -> None:
    """Has the store start a new segment, by killing a prune as soon as it has made one.

    Filling the segment would do too, but every case would then have to copy and read 32 MB for each.
    """
    segments = store_log.list_segments(installation.home)
    holder = installation.serve()
    holder.call("melra_capabilities", {})
    pid = holder.process.pid
    argv = [str(installation.melra), "prune", "--older-than", "1d"]
    with (
        processes.stopping_at_change(pid, installation.home / "store/log", fcntl.DN_RENAME),
        subprocess.Popen(argv, env=installation.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as prune,
    ):
        try:
            wait_for("the prune has made a segment", lambda: processes.is_stopped(pid))
        finally:
            prune.kill()
    holder.kill()
    if store_log.list_segments(installation.home)[:-1] != segments:
        raise RuntimeError("the prune was stopped too late, and has deleted a segment")
