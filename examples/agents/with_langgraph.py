"""A LangGraph agent whose tools come from MELRA, through LangChain's MCP adapter."""

import asyncio

from fastmcp.client.transports import StdioTransport
from langchain.mcp import MCPAdapter
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langsmith import tracing_context
from scripted import MELRA, PROMPT, next_turn, scratch_environment


def model(state: MessagesState) -> MessagesState:
    """A real agent calls `chat_model.bind_tools(tools).invoke(state["messages"])` here."""
    replies = [message.text for message in state["messages"] if isinstance(message, ToolMessage)]
    if isinstance(turn := next_turn(replies), str):
        return {"messages": [AIMessage(turn)]}
    return {"messages": [AIMessage("", tool_calls=[{"name": turn.tool, "args": turn.arguments, "id": turn.tool}])]}


async def main(env: dict[str, str]) -> None:
    async with MCPAdapter(StdioTransport(MELRA, ["serve"], env=env, keep_alive=False)) as melra:
        graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode(await melra.list_tools()))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        state = await graph.compile().ainvoke(MessagesState(messages=[HumanMessage(PROMPT)]))
        print(state["messages"][-1].text)


if __name__ == "__main__":
    with scratch_environment() as env, tracing_context(enabled=False):
        asyncio.run(main(env))
