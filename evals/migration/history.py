"""Has the released version write two homes that hold every kind of record, and of value, that format 1 has."""

import json
import time
import uuid
from pathlib import Path

from evals.mcp import Json
from evals.migration.saved_home import FixedInstallation
from evals.migration.views import file_request, memory_request, read_views

# The second home is the first after more work, and was left by SIGKILL with commits that only its journal has.
HOME_NAMES = ["closed", "killed"]
# Format 1 cut values above 4 KB into chunks, and kept those above 32 KB in files of their own.
CHUNKED_TEXT = "chunked\n" * 1200
BULK_TEXT = "in bulk\n" * 4400
KEYED_REQUEST = {**file_request("write", "notes/keyed", content="first\n"), "idempotencyKey": "keyed"}
PRUNED_REQUEST = {**file_request("write", "notes/pruned", content="gone\n"), "idempotencyKey": "pruned"}
POLICY = {
    "undo": {"maxBytes": 1 << 30, "maxAgeDays": 3650},
    "allowedCommands": ["sleep"],
    "capabilities": [
        {"id": "metered", "capability": "file.write", "effects": ["mutate"], "target": "metered/*", "maxOperations": 2},
        {"id": "reads", "capability": "*", "effects": ["read"]},
        {"id": "notes", "capability": "file.*", "effects": ["mutate", "destructive"], "target": "notes/*"},
        {"id": "commands", "capability": "terminal.*", "effects": ["mutate"]},
        {"id": "memory", "capability": "memory.*", "effects": ["mutate", "destructive"]},
    ],
}


class HistoryWriter:
    """Does work through a server of the released version, and remembers the ids that the checks need."""

    def __init__(self, installation: FixedInstallation) -> None:
        self._installation = installation
        installation.home.mkdir(0o700)
        (installation.home / "policy.json").write_text(json.dumps(POLICY))
        for folder in ["notes", "metered"]:
            (installation.workspace / folder).mkdir()
        self.server = installation.serve()
        self.task_ids: list[str] = []
        # By name, the tasks and the run on which work goes on after the upgrade.
        self.named_ids: dict[str, str] = {}

    def _run(self, request: Json, status: str = "verified_success") -> str:
        task = self.server.plan_and_execute(request)["task"]
        if task["status"] != status:
            raise RuntimeError(f"the released version gave {task}")
        self.task_ids.append(task["id"])
        return str(task["id"])

    def _list_memories(self) -> Json:
        listing = self.server.plan_and_execute(memory_request("list"))
        self.task_ids.append(listing["task"]["id"])
        return listing["output"]["memories"]

    def write_pruned_work(self) -> None:
        self._run(PRUNED_REQUEST)
        self._run(file_request("write", "notes/pruned-bulk", content=BULK_TEXT))
        # A second is the least age that can be pruned.
        time.sleep(1.1)
        pruned = self._installation.command("prune", "--older-than", "1s")
        if json.loads(pruned.stdout)["tasks"] != len(self.task_ids):
            raise RuntimeError(f"the released version pruned {pruned.stdout}")
        self.task_ids.clear()

    def write_work_that_carries_on(self) -> None:
        self.named_ids["keyed"] = self._run(KEYED_REQUEST)
        self._run(file_request("write", "metered/1", content="1"))
        self._run(file_request("write", "notes/chunked", content=CHUNKED_TEXT))
        self._run(file_request("read", "notes/missing"), "failed")
        self._run(memory_request("put", key="tests", value="Run the tests with pnpm"))
        self._run(memory_request("put", key="scratch", value="A note for today"))
        (self._installation.workspace / "notes/bulk").write_text(BULK_TEXT)
        self.named_ids["delete"] = self._run(file_request("delete", "notes/bulk"))

        operation = {"kind": "terminal", "action": "run", "command": "sleep", "args": ["60"]}
        evidence = [{"type": "exit_code", "value": 0}]
        slow = {"goal": "slow", "operation": operation, "requiredEvidence": evidence, "budget": {"maxDurationMs": 500}}
        self.named_ids["parked"] = self._run(slow, "recovery_required")

        read = {"type": "operation", "request": file_request("read", "notes/keyed")}
        nodes = [
            {"id": "before", **read},
            {"id": "ask", "type": "human_input", "prompt": "Go on?", "dependsOn": ["before"]},
            {"id": "after", **read, "dependsOn": ["ask"]},
        ]
        definition = {"schemaVersion": "1.0.0", "id": str(uuid.uuid4()), "version": 1, "name": "open", "nodes": nodes}
        run_id = self.server.call("melra_workflow_plan", {"definition": definition})["id"]
        self.server.call("melra_workflow_advance", {"workflowId": run_id, "until": "blocked"})
        self.named_ids["run"] = run_id

    def write_reads(self, count: int) -> None:
        for _ in range(count):
            self._run(file_request("read", "notes/keyed"))

    def write_into_both_journal_files(self) -> None:
        """Starts a new server, and works until it has filled the journal's first file and gone on in the second."""
        self.server = self._installation.serve()
        second_file = self._installation.home / "store/journal.1"
        content = second_file.read_bytes()
        while second_file.read_bytes() == content:
            self.write_reads(1)
        [scratch] = [memory for memory in self._list_memories() if memory["key"] == "scratch"]
        self._run(memory_request("delete", id=scratch["id"]))
        self._run(memory_request("put", key="tests", value="Run the tests with cargo"))
        self._run(file_request("write", "notes/late-chunked", content=CHUNKED_TEXT))
        self._run(file_request("write", "notes/late-bulk", content=BULK_TEXT))

    def describe(self) -> Json:
        """Returns the content of `expected.json` for the home as it is now."""
        memories = self._list_memories()
        return {
            "ids": self.named_ids,
            "taskIds": self.task_ids,
            "memories": memories,
            "head": json.loads(self._installation.command("audit", "head").stdout),
            "views": read_views(self._installation, self.server, self.task_ids, self.named_ids["run"]),
        }


def write_homes(released: Path, folder: Path, reads: int) -> None:
    """Saves a home in `folder` for each of `HOME_NAMES`. `reads` is the number of tasks that only make them larger."""
    with FixedInstallation(released) as installation:

        def save(name: str, expected: Json) -> None:
            installation.save(folder / name)
            (folder / name / "expected.json").write_text(json.dumps(expected))

        writer = HistoryWriter(installation)
        writer.write_pruned_work()
        writer.write_work_that_carries_on()
        writer.write_reads(reads)
        expected = writer.describe()
        writer.server.close()
        save("closed", expected)

        writer.write_into_both_journal_files()
        expected = writer.describe()
        writer.server.kill()
        save("killed", expected)
