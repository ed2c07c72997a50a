"""Two workspaces share one home. A `workspace` note stays in its own, and a `user` note is found from both."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from melra import MelraClient


async def memory(client: MelraClient, action: str, **fields: str) -> dict[str, Any]:
    task = await client.plan({"goal": "Keep notes", "operation": {"kind": "memory", "action": action, **fields}})
    # A put is a change. A real program asks the person before it passes the approval on.
    return (await client.execute(task["id"], task.get("approval")))["output"]


def working_in(scratch: Path, name: str) -> MelraClient:
    (scratch / name).mkdir()
    command = os.environ.get("MELRA_BIN", "melra")
    return MelraClient(command=command, workspace=scratch / name, data_directory=scratch / "home")


async def main(scratch: Path) -> None:
    async with working_in(scratch, "shop") as shop, working_in(scratch, "blog") as blog:
        await memory(shop, "put", scope="workspace", key="tests", value="Run the tests with pnpm")
        await memory(shop, "put", scope="user", key="style", value="Write the tests first")
        for name, client in (("shop", shop), ("blog", blog)):
            for scope in ("workspace", "user"):
                found = await memory(client, "search", scope=scope, query="tests")
                print(f"{name}, {scope} scope:", [record["value"] for record in found["memories"]])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
