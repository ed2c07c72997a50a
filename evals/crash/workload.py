"""The work that MELRA is given, and its real effects, which are observed without asking MELRA.

Every change has a name of its own, which is also the goal of its task.
"""

import os
import uuid
from collections import Counter

from evals.installation import Installation
from evals.mcp import Json
from evals.provider import CountingProvider

# The provider reads before it answers, so this only has to cover the kernel's delivery on loopback.
SETTLE_MS = 250
# In a fleet, what a dead process left is not called "not applied" until its budget has run out.
FLEET_BUDGET_MS = 8000
GRANTS = 24
GRANT_LIMIT = 3
LARGE_FILE_BYTES = 2 << 20

# The command that tasks run. Its detached child waits on a lock that the eval holds, so a child that MELRA leaves
# behind can be found, yet ends with the eval.
# A `stubborn` command ignores SIGTERM, so it may have its effect after MELRA has died.
SCRIPT = """#!/bin/sh
setsid flock --shared "$HOME/gate" true </dev/null >/dev/null 2>&1 &
[ "$2" = stubborn ] && trap '' TERM
sleep 0.02
echo done >>"marks/$1"
sleep 0.01
"""

# The nodes of a workflow run, each with the nodes that it depends on.
DEPENDENCIES = {"a": [], "b": ["a"], "c": ["a"], "fan": ["a"], "d": ["b", "c", "fan"], "last": ["d"]}
# The nodes that have a compensation.
UNDOABLE = ["a", "b", "c", "d"]


class Workload:
    """Builds the policy and the requests of a trial, and reports which of their effects really happened."""

    def __init__(self, installation: Installation, provider: CountingProvider) -> None:
        self.provider = provider
        self._workspace = installation.workspace
        self._script = installation.root / "leave-a-mark"
        self._script.write_text(SCRIPT)
        self._script.chmod(0o700)
        for folder in ["marks", "files", "large"]:
            (installation.workspace / folder).mkdir()
        self._budget = {"budget": {"maxDurationMs": FLEET_BUDGET_MS}} if installation.in_fleet else {}
        self._contents: dict[str, str] = {}
        self._deletions: set[str] = set()
        # By the name of a metered change, the number of the grant that pays for it.
        self.grant_of: dict[str, int] = {}

    def policy(self) -> Json:
        def grant(name: str, capability: str, target: str = "*", **more: int) -> Json:
            effects = ["read", "mutate", "destructive"]
            return {"id": name, "capability": capability, "effects": effects, "target": target, **more}

        url = self.provider.url
        free = [grant(kind, f"{kind}.*") for kind in ["file", "terminal"]]
        free += [grant(folder, "http.*", f"{url}/{folder}/*") for folder in ["free", "declined"]]
        metered = [grant(f"m{n}", "http.post", f"{url}/m{n}/*", maxOperations=GRANT_LIMIT) for n in range(GRANTS)]
        return {
            "allowedCommands": [str(self._script)],
            "allowedDomains": ["127.0.0.1"],
            "autoApprove": [{"id": "steps", "capability": "*", "target": "*/run*"}],
            "capabilities": free + metered,
            "circuitBreaker": {"threshold": 0},
            # Older undo copies are dropped, so that a prune has space to give back.
            "undo": {"maxBytes": 3 * LARGE_FILE_BYTES},
        }

    def post_request(self, name: str, folder: str = "free", reconciled: bool = True) -> Json:
        """Returns a request to POST to the provider. With `reconciled`, the request says how to check its outcome."""
        url = f"{self.provider.url}/{folder}/{name}"
        check = {"type": "http_resource_matches", "url": url, "path": "json.created", "value": True}
        return {
            "goal": name,
            "operation": {"kind": "http", "action": "request", "method": "POST", "url": url},
            "reconciliation": [{**check, "settleMs": SETTLE_MS}] if reconciled else [],
            **self._budget,
        }

    def metered_post_request(self, name: str, grant: int) -> Json:
        """Returns a POST request that spends one operation of a limited grant."""
        self.grant_of[name] = grant
        return self.post_request(name, f"m{grant}")

    def command_request(self, name: str, manner: str) -> Json:
        """Returns a request to run a command that leaves a mark. `manner` is "meek" or "stubborn"."""
        return {
            "goal": name,
            "operation": {"kind": "terminal", "action": "run", "command": str(self._script), "args": [name, manner]},
            "requiredEvidence": [{"type": "exit_code", "value": 0}],
            "reconciliation": [{"type": "file_contains", "path": f"marks/{name}", "text": "done"}],
            **self._budget,
        }

    def write_request(self, name: str, lines: int = 1) -> Json:
        """Returns a request to write a file of this many lines."""
        content = self._contents[name] = f"{name}\n" * lines
        operation = {"kind": "file", "action": "write", "path": f"files/{name}", "content": content}
        return {"goal": name, "operation": operation, **self._budget}

    def edit_request(self, name: str) -> Json:
        """Creates a file and returns a request to edit it. The edit would match again, so a repeat leaves two marks."""
        (self._workspace / "marks" / name).write_text("end\n")
        edits = [{"old": "end", "new": "done\nend"}]
        operation = {"kind": "file", "action": "edit", "path": f"marks/{name}", "edits": edits}
        return {"goal": name, "operation": operation, **self._budget}

    def large_deletion_request(self, name: str) -> Json:
        """Creates a file that cannot be compressed and returns a request to delete it. Its undo copy fills the log."""
        self._deletions.add(name)
        with (self._workspace / "large" / name).open("wb") as file:
            file.write(os.urandom(LARGE_FILE_BYTES))
            file.flush()
            # Otherwise a power cut could delete the file in the task's place.
            os.fsync(file.fileno())
        return {"goal": name, "operation": {"kind": "file", "action": "delete", "path": f"large/{name}"}}

    def workflow_definition(self, name: str, must_roll_back: bool) -> Json:
        """Returns a workflow definition whose effects are named `<name>.<node>`.

        With `must_roll_back`, the provider declines the last step.
        """

        def node(step: str) -> Json:
            if step == "fan":
                branches = [
                    [self.post_request(f"{name}.fan.{n}"), self.write_request(f"{name}.file.{n}")] for n in range(2)
                ]
                return {"type": "parallel", "branches": branches}
            folder = "declined" if must_roll_back and step == "last" else "free"
            return {"type": "operation", "request": self.post_request(f"{name}.{step}", folder)}

        nodes = [{"id": step, "dependsOn": needs, **node(step)} for step, needs in DEPENDENCIES.items()]
        for step in UNDOABLE:
            undo = self.post_request(f"{name}.undo-{step}")
            nodes.append({"id": f"undo-{step}", "type": "compensation", "forNodeId": step, "request": undo})
        return {"schemaVersion": "1.0.0", "id": str(uuid.uuid4()), "version": 1, "name": name, "nodes": nodes}

    def dispatch_counts(self) -> Counter[str]:
        """Returns how often each change arrived. A file that was written twice counts once, as nothing shows that."""
        self.provider.catch_up()
        marks = {mark.name: mark.read_text().count("done") for mark in (self._workspace / "marks").iterdir()}
        # A write that is killed just before its rename leaves a temporary file, which is not the change.
        files = [file.name for file in (self._workspace / "files").iterdir() if not file.match(".melra-*.tmp")]
        return Counter(dict(self.provider.sent)) + Counter(marks) + Counter(files)

    def is_applied(self, name: str) -> bool:
        """Returns whether the named change has taken effect."""
        file = self._workspace / "files" / name
        mark = self._workspace / "marks" / name
        if name in self._deletions:
            return not (self._workspace / "large" / name).exists()
        if name in self._contents:
            return file.exists() and file.read_text() == self._contents[name]
        return name in self.provider.applied or (mark.exists() and "done" in mark.read_text())
