"""How each app talks to its model: the tools and results in a request, and the stream that answers it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from evals.apps.script import ScriptedCall
from evals.mcp import Json


@dataclass(frozen=True)
class ToolCall:
    """A tool call by the model, with the tool named as the app offers it."""

    name: str
    arguments: Json
    # True if this call only asks the app to offer a step's tool, so that the step is still to be made.
    is_search: bool = False


class ModelApi(Protocol):
    """The wire format in which one app talks to its model. `path` is the URL path of its requests."""

    path: str

    def tools(self, request: Json) -> list[str]:
        """Returns the names of the tools that the model may call."""

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        """Returns the call with which a model that is offered `tools` makes the step."""

    def results(self, request: Json) -> dict[str, str]:
        """Returns the text of each tool result in the request, by the id of its call."""

    def answer(self, call_id: str, call: ToolCall | None) -> Iterator[str]:
        """Yields the server-sent events that make `call`, or that end the turn if `call` is `None`."""


class ClaudeMessages:
    """The Messages API, as Claude Code uses it."""

    path = "/v1/messages"

    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", [])]

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        name = step.tool if step.is_apps_own else f"mcp__melra__{step.tool}"
        if name in tools:
            return ToolCall(name, step.arguments)
        return ToolCall("ToolSearch", {"query": f"select:{name}"}, is_search=True)

    def results(self, request: Json) -> dict[str, str]:
        contents = [message["content"] for message in request["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        return {
            block["tool_use_id"]: _content_text(block["content"]) for block in blocks if block["type"] == "tool_result"
        }

    def answer(self, call_id: str, call: ToolCall | None) -> Iterator[str]:
        if call:
            block: Json = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": "done"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": call_id, "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        yield _format_event("message_start", message=message)
        yield _format_event("content_block_start", index=0, content_block=block)
        yield _format_event("content_block_delta", index=0, delta=delta)
        yield _format_event("content_block_stop", index=0)
        yield _format_event("message_delta", delta={"stop_reason": "tool_use" if call else "end_turn"}, usage=usage)
        yield _format_event("message_stop")


class CodexResponses:
    """The Responses API, as Codex uses it with a model that it does not know.

    Such a model calls tools as functions. One in a namespace is named `namespace.function` here.
    """

    path = "/v1/responses"

    def tools(self, request: Json) -> list[str]:
        declared = [tool for container in (request, *request["input"]) for tool in container.get("tools", [])]
        plain = [tool["name"] for tool in declared if tool["type"] == "function"]
        nested = [f"{group['name']}.{tool['name']}" for group in declared for tool in group.get("tools", [])]
        return plain + nested

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        return ToolCall(step.tool if step.is_apps_own else f"mcp__melra.{step.tool}", step.arguments)

    def results(self, request: Json) -> dict[str, str]:
        return {item["call_id"]: _content_text(item["output"]) for item in request["input"] if "output" in item}

    def answer(self, call_id: str, call: ToolCall | None) -> Iterator[str]:
        if call:
            namespace, _, name = call.name.rpartition(".")
            item = {"call_id": call_id, "namespace": namespace or None, "name": name} | self._call_fields(call)
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        yield _format_event("response.created", response={"id": call_id})
        yield _format_event("response.output_item.done", item=item)
        yield _format_event("response.completed", response={"id": call_id, "usage": usage})

    def _call_fields(self, call: ToolCall) -> dict[str, Json]:
        return {"type": "function_call", "arguments": json.dumps(call.arguments)}


class CodexCodeMode(CodexResponses):
    """The Responses API, as Codex uses it with its default model, which calls tools from JavaScript."""

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        if step.is_apps_own:
            return ToolCall("functions.exec", f"text(await tools.{step.tool}({json.dumps(step.arguments)}));")
        lines = [
            # Without this, Codex returns after 30 seconds and the model has to poll.
            '// @exec: {"yield_time_ms": 180000}',
            f"const reply = await tools.mcp__melra__{step.tool}({json.dumps(step.arguments)});",
            "for (const item of reply.content) text(item.text);",
        ]
        return ToolCall("functions.exec", "\n".join(lines))

    def _call_fields(self, call: ToolCall) -> dict[str, Json]:
        return {"type": "custom_tool_call", "input": call.arguments}


class ChatCompletions:
    """The Chat Completions API, as OpenCode, Copilot CLI and Qwen Code use it. MELRA's tools have OpenCode's names."""

    path = "/v1/chat/completions"

    def tools(self, request: Json) -> list[str]:
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        return ToolCall(step.tool if step.is_apps_own else f"melra_{step.tool}", step.arguments)

    def results(self, request: Json) -> dict[str, str]:
        outputs = [message for message in request["messages"] if message["role"] == "tool"]
        return {message["tool_call_id"]: _content_text(message["content"]) for message in outputs}

    def answer(self, call_id: str, call: ToolCall | None) -> Iterator[str]:
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            delta: Json = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
        else:
            delta = {"content": "done"}
        ending: Json = {"delta": {}, "finish_reason": "tool_calls" if call else "stop"}
        for choice in ({"delta": {"role": "assistant"} | delta}, ending):
            yield f"data: {json.dumps({'choices': [{'index': 0} | choice]})}\n\n"
        yield "data: [DONE]\n\n"


class GeminiContent:
    """The Gemini API, as Gemini CLI uses it."""

    model = "gemini-2.5-flash"
    path = f"/v1beta/models/{model}:streamGenerateContent"

    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]

    def call_for(self, step: ScriptedCall, tools: list[str]) -> ToolCall:
        return ToolCall(step.tool if step.is_apps_own else f"mcp_melra_{step.tool}", step.arguments)

    def results(self, request: Json) -> dict[str, str]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return {response["id"]: "\n".join(map(str, response["response"].values())) for response in responses}

    def answer(self, call_id: str, call: ToolCall | None) -> Iterator[str]:
        part: Json = {"text": "done"}
        if call:
            part = {"functionCall": {"id": call_id, "name": call.name, "args": call.arguments}}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        yield f"data: {json.dumps({'candidates': [candidate]})}\n\n"


def _format_event(kind: str, **fields: Json) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _content_text(content: Json) -> str:
    """Returns the text of a message's content, which each API gives as a string or as a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
