"""The work that MELRA is given, and what really became of it, learnt without asking MELRA.

Every change has a name of its own, which is also the goal of its task.
"""

import uuid
from collections import Counter

from evals.mcp import Json
from evals.provider import Provider
from evals.site import Site

# The provider reads before it answers, so this only has to cover the kernel's delivery on loopback.
SETTLE_MS = 250
# In a fleet, what a dead process left is not called "not applied" until its budget has run out.
FLEET_BUDGET_MS = 8000
GRANTS, GRANT_LIMIT = 24, 3

# The detached child waits on a lock that the eval holds: left behind, it is there to be found, yet ends with the eval.
# Once it ignores SIGTERM, the command may have its effect after MELRA has died.
SCRIPT = """#!/bin/sh
setsid flock --shared "$HOME/gate" true </dev/null >/dev/null 2>&1 &
[ "$2" = stubborn ] && trap '' TERM
sleep 0.02
echo done >>"marks/$1"
sleep 0.01
"""

# Each node of a run, after those that it depends on.
NEEDS = {"a": [], "b": ["a"], "c": ["a"], "fan": ["a"], "d": ["b", "c", "fan"], "last": ["d"]}
UNDOABLE = ["a", "b", "c", "d"]


class World:
    def __init__(self, site: Site, provider: Provider) -> None:
        self.provider, self._workspace, self._script = provider, site.workspace, site.root / "leave-a-mark"
        self._script.write_text(SCRIPT)
        self._script.chmod(0o700)
        for folder in ["marks", "files"]:
            (site.workspace / folder).mkdir()
        self._budget = {"budget": {"maxDurationMs": FLEET_BUDGET_MS}} if site.in_fleet else {}
        self._contents: dict[str, str] = {}
        self.grant_of: dict[str, int] = {}

    def policy(self) -> Json:
        def grant(name: str, capability: str, target: str = "*", **more: int) -> Json:
            return {"id": name, "capability": capability, "effects": ["read", "mutate"], "target": target, **more}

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
        }

    def post(self, name: str, folder: str = "free", reconciled: bool = True) -> Json:
        url = f"{self.provider.url}/{folder}/{name}"
        check = {"type": "http_resource_matches", "url": url, "path": "json.created", "value": True}
        return {
            "goal": name,
            "operation": {"kind": "http", "action": "request", "method": "POST", "url": url},
            "reconciliation": [{**check, "settleMs": SETTLE_MS}] if reconciled else [],
            **self._budget,
        }

    def metered_post(self, name: str, grant: int) -> Json:
        self.grant_of[name] = grant
        return self.post(name, f"m{grant}")

    def command(self, name: str, manner: str) -> Json:
        return {
            "goal": name,
            "operation": {"kind": "terminal", "action": "run", "command": str(self._script), "args": [name, manner]},
            "requiredEvidence": [{"type": "exit_code", "value": 0}],
            "reconciliation": [{"type": "file_contains", "path": f"marks/{name}", "text": "done"}],
            **self._budget,
        }

    def write(self, name: str, lines: int = 1) -> Json:
        content = self._contents[name] = f"{name}\n" * lines
        operation = {"kind": "file", "action": "write", "path": f"files/{name}", "content": content}
        return {"goal": name, "operation": operation, **self._budget}

    def edit(self, name: str) -> Json:
        """It would match again, so a repeat leaves a second mark."""
        (self._workspace / "marks" / name).write_text("end\n")
        edits = [{"old": "end", "new": "done\nend"}]
        operation = {"kind": "file", "action": "edit", "path": f"marks/{name}", "edits": edits}
        return {"goal": name, "operation": operation, **self._budget}

    def workflow(self, name: str, doomed: bool) -> Json:
        """Its effects are named `<name>.<node>`. A doomed one is declined at its last step, and must roll back."""

        def node(step: str) -> Json:
            if step == "fan":
                branches = [[self.post(f"{name}.fan.{n}"), self.write(f"{name}.file.{n}")] for n in range(2)]
                return {"type": "parallel", "branches": branches}
            folder = "declined" if doomed and step == "last" else "free"
            return {"type": "operation", "request": self.post(f"{name}.{step}", folder)}

        nodes = [{"id": step, "dependsOn": needs, **node(step)} for step, needs in NEEDS.items()]
        for step in UNDOABLE:
            undo = self.post(f"{name}.undo-{step}")
            nodes.append({"id": f"undo-{step}", "type": "compensation", "forNodeId": step, "request": undo})
        return {"schemaVersion": "1.0.0", "id": str(uuid.uuid4()), "version": 1, "name": name, "nodes": nodes}

    def dispatches(self) -> Counter[str]:
        """How often each change arrived. A file that was written twice counts once, as nothing shows the repeat."""
        self.provider.catch_up()
        marks = {mark.name: mark.read_text().count("done") for mark in (self._workspace / "marks").iterdir()}
        files = [file.name for file in (self._workspace / "files").iterdir()]
        return Counter(dict(self.provider.sent)) + Counter(marks) + Counter(files)

    def is_applied(self, name: str) -> bool:
        file, mark = self._workspace / "files" / name, self._workspace / "marks" / name
        if name in self._contents:
            return file.exists() and file.read_text() == self._contents[name]
        return name in self.provider.applied or (mark.exists() and "done" in mark.read_text())
