"""The checks on a home after a kill: nothing is lost or changed, and all work carries on."""

import json
from collections.abc import Iterator

from evals.installation import Installation
from evals.mcp import Json, McpServer, RefusedError
from evals.migration.history import BULK_TEXT, KEYED_REQUEST, PRUNED_REQUEST
from evals.migration.views import file_request, is_kept, memory_request, read_views

OLD_DATA = ["sled", "journal.0", "journal.1", "bulk"]


def find_changed_records(installation: Installation, server: McpServer, expected: Json) -> list[str]:
    """Returns the name of each record that does not read as it did in the released version."""
    views = read_views(installation, server, expected["taskIds"], expected["ids"]["run"])
    return [name for name, view in expected["views"].items() if not is_kept(view, views.get(name))]


def verify_kept_head(installation: Installation, head: Json) -> str | None:
    """Returns what `melra audit verify` found wrong, if anything."""
    position = f"{head['sequence']}:{head['link']}"
    verified = installation.command("audit", "verify", "--head", position, "--public-key", head["publicKey"])
    return verified.stdout + verified.stderr if verified.returncode else None


def find_old_data(installation: Installation) -> list[str]:
    return [name for name in OLD_DATA if (installation.home / "store" / name).exists()]


def find_broken_work(installation: Installation, server: McpServer, expected: Json) -> Iterator[str]:
    """Goes on with each kind of work that the released version began, and describes each that goes wrong."""
    ids = expected["ids"]
    if server.call("melra_plan", KEYED_REQUEST)["id"] != ids["keyed"]:
        yield "an idempotency key was forgotten"
    try:
        server.call("melra_plan", PRUNED_REQUEST)
        yield "the idempotency key of a pruned task was forgotten"
    except RefusedError as error:
        if not str(error).startswith("idempotency_key_spent"):
            raise

    if server.plan_and_execute(file_request("write", "metered/2", content="2"))["task"]["status"] != "verified_success":
        yield "a new change failed"
    if server.call("melra_plan", file_request("write", "metered/3", content="3"))["status"] != "policy_blocked":
        yield "a grant's meter was reset"
    if not is_kept(expected["memories"], server.plan_and_execute(memory_request("list"))["output"]["memories"]):
        yield "the memories changed"

    undone = installation.command("undo", ids["delete"], "--yes")
    if undone.returncode or (installation.workspace / "notes/bulk").read_text() != BULK_TEXT:
        yield f"a deletion could not be undone: {undone.stderr}"
    resolved = installation.command("resolve", ids["parked"], "--outcome", "not-applied")
    if resolved.returncode or json.loads(resolved.stdout)["task"]["status"] != "failed":
        yield f"a parked task could not be resolved: {resolved.stderr}"
    advanced = installation.command("workflow", "run", ids["run"], "--input", "ask=yes")
    if advanced.returncode or json.loads(advanced.stdout)["run"]["status"] != "verified_complete":
        yield f"an open run could not be finished: {advanced.stderr}"
