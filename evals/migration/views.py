"""Reads everything that a home shows to its users, and compares what two versions show."""

import json

from evals.installation import Installation
from evals.mcp import Json, McpServer, await_reply

# The number of reads that are in flight at once.
READ_BATCH = 32


def file_request(action: str, path: str, **fields: Json) -> Json:
    return {"goal": f"{action} {path}", "operation": {"kind": "file", "action": action, "path": path, **fields}}


def memory_request(action: str, **fields: Json) -> Json:
    return {"goal": f"{action} memory", "operation": {"kind": "memory", "action": action, **fields}}


def read_views(installation: Installation, server: McpServer, task_ids: list[str], run_id: str) -> Json:
    """Returns each task with its receipts and certificate, the run, and each line of the audit chain, by name."""
    views = {"run": server.call("melra_workflow_status", {"workflowId": run_id})}
    calls = [(tool, task_id) for task_id in task_ids for tool in ["melra_task_status", "melra_receipt"]]
    for start in range(0, len(calls), READ_BATCH):
        batch = calls[start : start + READ_BATCH]
        answers = {f"{tool} {task_id}": server.start_call(tool, {"taskId": task_id}) for tool, task_id in batch}
        views |= {name: await_reply(answer) for name, answer in answers.items()}

    # The last line is the head, which moves with new work.
    lines = installation.command("audit", "export").stdout.splitlines()[:-1]
    return views | {f"audit line {number}": json.loads(line) for number, line in enumerate(lines, 1)}


def is_kept(old: Json, new: Json) -> bool:
    """Returns whether `new` says all that `old` does. A newer version may show more fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and is_kept(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(is_kept, old, new))
    return bool(old == new)
