"""Has the released melra write a database of format 1, and saves its dump with that melra's answers about it.

From the repository's root, given a build of commit 65480a4:

    PYTHONPATH=. python3 cli/tests/melra/released_database/make.py path/to/melra
"""

import json
import subprocess
import sys
from pathlib import Path

from evals.installation import Installation, wait_for
from evals.mcp import Json, McpServer, execute_arguments
from evals.postgres import Cluster

FOLDER = Path(__file__).parent
# Work belongs to a machine and a workspace path, so the tests use the same ones. Nothing is written in the workspace.
SETTINGS = {
    "MELRA_PAYLOAD_KEY": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8",
    "MELRA_HOSTNAME": "a",
    "MELRA_WORKSPACE": "/usr/share",
}
POLICY = {"allowedCommands": ["sleep"], "sandbox": {"use": "off"}}
INFO = {"goal": "look", "operation": {"kind": "system", "action": "info"}}


def remember(key: str, value: str) -> Json:
    return {
        "goal": "keep",
        "operation": {"kind": "memory", "action": "put", "scope": "user", "key": key, "value": value},
    }


def leave_open_run(server: McpServer) -> str:
    """Leaves a run that awaits an answer, and whose last step needs the sealed result of its first."""
    last = INFO | {"goal": "${{ nodes.ask.input }} after ${{ nodes.first.result.runtimeVersion }}"}
    nodes = [
        {"id": "first", "type": "operation", "request": INFO},
        {"id": "ask", "type": "human_input", "dependsOn": ["first"], "prompt": "Go on?"},
        {"id": "last", "type": "operation", "dependsOn": ["ask"], "request": last},
    ]
    run = server.call("melra_workflow_plan", {"definition": {"schemaVersion": "1.1.0", "name": "ask", "nodes": nodes}})
    server.call("melra_workflow_advance", {"workflowId": run["id"], "until": "blocked"})
    return str(run["id"])


def leave_parked_task(installation: Installation) -> str:
    """Kills a server during a command, and has the next one find that the outcome is unknown."""
    server = installation.serve()
    operation = {"kind": "terminal", "action": "run", "command": "sleep", "args": ["600"]}
    evidence = [{"type": "exit_code", "value": 0}]
    task = server.call("melra_plan", {"goal": "sleep", "operation": operation, "requiredEvidence": evidence})
    server.start_call("melra_execute", execute_arguments(task))
    await_status(server, task, "running")
    server.kill()
    server = installation.serve()
    await_status(server, task, "recovery_required")
    server.close()
    return str(task["id"])


def await_status(server: McpServer, task: Json, status: str) -> None:
    wait_for(status, lambda: server.call("melra_task_status", {"taskId": task["id"]})["status"] == status)


def main(melra: Path) -> None:
    with Cluster() as cluster, Installation(melra, POLICY) as installation:
        url = cluster.new_database()
        installation.env |= SETTINGS | {"MELRA_STORE": url}
        server = installation.serve()
        once = remember("animal", "quokka") | {"idempotencyKey": "once"}
        done = server.plan_and_execute(once)["task"]["id"]
        planned = server.call("melra_plan", INFO)["id"]
        run = leave_open_run(server)
        server.close()
        parked = leave_parked_task(installation)

        commands = [["inspect", task] for task in (done, planned, parked)]
        commands += [["workflow", "inspect", run], ["tasks"], ["audit", "head"]]
        answers = [[command, json.loads(installation.command(*command).stdout)] for command in commands]
        facts = {"once": once, "done": done, "planned": planned, "parked": parked, "run": run, "answers": answers}
        (FOLDER / "facts.json").write_text(json.dumps(facts, separators=(",", ":")) + "\n")

        dump = subprocess.run(["pg_dump", "--no-owner", url], check=True, capture_output=True, text=True).stdout
        lines = [
            line for line in dump.splitlines() if line and not line.startswith(("--", "\\restrict", "\\unrestrict"))
        ]
        (FOLDER / "dump.sql").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
