"""An agent of the OpenAI Agents SDK, with MELRA as its MCP server."""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from scripted import MELRA, PROMPT, next_turn, scratch_environment


def respond(call: ModelCall) -> ModelStep:
    replies = [item["output"][0]["text"] for item in call.input if item.get("type") == "function_call_output"]
    if isinstance(turn := next_turn(replies), str):
        return ModelStep(output=[assistant_message(turn)])
    return ModelStep(output=[function_call(turn.tool, turn.arguments, call_id=turn.tool)])


async def main(env: dict[str, str]) -> None:
    # By default the SDK waits 5 seconds for a tool, and a task may take two minutes.
    server = MCPServerStdio({"command": MELRA, "args": ["serve"], "env": env}, client_session_timeout_seconds=180)
    async with server as melra:
        # A real agent names its model here.
        agent = Agent(name="Note taker", model=ScriptedModel([ModelStep.respond(respond)] * 3), mcp_servers=[melra])
        print((await Runner.run(agent, PROMPT)).final_output)


if __name__ == "__main__":
    set_tracing_disabled(True)
    with scratch_environment() as env:
        asyncio.run(main(env))
