"""Tasks that finished before a trial began, so that `melra prune` has something to remove.

The trial's own tasks are too young for those prunes, and so are all still there for the audit.
"""

import time
from collections import Counter

from evals.crash.findings import Findings, Violation
from evals.installation import Installation
from evals.mcp import Json, McpServer, RefusedError, await_reply, execute_arguments

# A prune removes 128 tasks in each commit, so it needs three for these.
TASKS = 300
# A prune counts back from its own start. If that comes this much later than expected, it still spares the trial's work.
AGE_GAP_S = 6.0
OLD_TASKS_PRUNED = "old tasks pruned"


class OldHistory:
    """Creating this runs the old tasks in the installation's home."""

    def __init__(self, installation: Installation) -> None:
        server = installation.serve()
        request = {"goal": "old", "operation": {"kind": "file", "action": "list", "path": "files"}}
        plans = [server.start_call("melra_plan", request) for _ in range(TASKS)]
        executions = [server.start_call("melra_execute", execute_arguments(await_reply(plan))) for plan in plans]
        self._replies = [await_reply(execution) for execution in executions]
        server.close()
        self._finished_at = time.time()
        time.sleep(AGE_GAP_S)

    def age(self) -> str:
        """Returns the value of `--older-than` that selects these tasks, and no later ones."""
        return f"{int(time.time() - self._finished_at)}s"

    def audit(self, server: McpServer, chain: list[Json], findings: Findings) -> None:
        """Checks that each old task is either whole, or gone and named once by a prune in the audit chain."""
        prunes = [line["record"] for line in chain if line["type"] == "prune"]
        times_pruned = Counter(task for prune in prunes for task in prune["tasks"])
        for reply in self._replies:
            task = reply["task"]["id"]
            named = f"old task {task}, which {times_pruned[task]} prunes name,"
            try:
                server.call("melra_task_status", {"taskId": task})
            except RefusedError as error:
                is_pruned = str(error).startswith("task_not_found") and times_pruned[task] == 1
                findings.require(is_pruned, Violation.LOST, f"{named} gave {error}")
                findings.count(OLD_TASKS_PRUNED)
                continue
            stored = server.call("melra_receipt", {"taskId": task})
            is_whole = stored["receipts"] == [reply["receipt"]] and stored["certificate"] == reply["certificate"]
            findings.require(is_whole and not times_pruned[task], Violation.LOST, f"{named} has the proofs {stored}")
