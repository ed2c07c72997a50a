"""An agent loop with no framework, on the official MCP SDK."""

import asyncio

from mcp import Client, StdioServerParameters
from mcp.types import TextContent
from scripted import MELRA, Call, next_turn, scratch_environment


async def main(env: dict[str, str]) -> None:
    async with Client(StdioServerParameters(command=MELRA, args=["serve"], env=env)) as client:
        replies: list[str] = []
        while isinstance(turn := next_turn(replies), Call):
            result = await client.call_tool(turn.tool, turn.arguments)
            replies += [item.text for item in result.content if isinstance(item, TextContent)]
        print(turn)


if __name__ == "__main__":
    with scratch_environment() as env:
        asyncio.run(main(env))
