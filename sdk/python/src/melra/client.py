"""One method for each of MELRA's tools."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from importlib.metadata import version
from typing import Any, Literal, Self, cast, get_args

from mcp import Client, ClientSession, StdioServerParameters
from mcp.types import Implementation, TextContent

from ._connections import Listener, StrPath, child
from .types import (
    Advanced,
    Approval,
    Challenge,
    ControlAction,
    Identity,
    NodeInput,
    Receipts,
    Report,
    Run,
    Task,
    Verdict,
)

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class MelraClient:
    """Use it with `async with`. A refused call raises RuntimeError; a denied or failed task is a normal result."""

    def __init__(
        self,
        *,
        command: StrPath = "melra",
        args: Sequence[str] = ("serve",),
        workspace: StrPath | None = None,
        data_directory: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """A client that starts a server of its own, and stops it on leaving."""
        self._server: StdioServerParameters | Listener
        self._server = child(command, args, workspace, data_directory, environment or {})
        self._session: ClientSession | None = None
        self._open = AsyncExitStack()

    @classmethod
    def connect_http(cls, url: str, *, token: str, allow_insecure_http: bool = False) -> Self:
        """A client of `melra serve --http`."""
        return cls._of(Listener.at_url(url, token, allow_insecure_http))

    @classmethod
    def connect_socket(cls, path: StrPath, *, token: str) -> Self:
        """A client of `melra serve --socket`."""
        return cls._of(Listener.at_socket(path, token))

    @classmethod
    def _of(cls, listener: Listener) -> Self:
        client = cls()
        client._server = listener
        return client

    async def __aenter__(self) -> Self:
        if self._session is not None:
            raise RuntimeError("melra_already_connected")
        server = self._server.transport() if isinstance(self._server, Listener) else self._server
        client = Client(server, client_info=Implementation(name="melra-sdk", version=version("melra")))
        with self._plain_errors():
            self._session = (await self._open.enter_async_context(client)).session
        return self

    async def __aexit__(self, *_: object) -> None:
        self._session = None
        # Passed on, the block's exception would come back wrapped in the groups of the MCP SDK's tasks.
        await self._open.aclose()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(self._server, Listener) and self._server.refused_token:
                raise PermissionError("melra_unauthorized: the server refused the token") from None
            while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
                error = error.exceptions[0]
            raise error from error.__cause__

    @property
    def session(self) -> ClientSession:
        """The MCP SDK's session, for anything that has no method here."""
        if self._session is None:
            raise RuntimeError("melra_not_connected: use the client in `async with`")
        return self._session

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Calls any tool, and returns the JSON of its reply."""
        with self._plain_errors():
            result = await self.session.call_tool(name, dict(arguments or {}))
        text = next((item.text for item in result.content if isinstance(item, TextContent)), None)
        if text is None:
            raise RuntimeError("melra_missing_text_result")
        if result.is_error:
            raise RuntimeError(text)
        return cast(dict[str, Any], json.loads(text))

    async def _call(self, name: str, **arguments: object) -> object:
        return await self.call_tool(name, {key: value for key, value in arguments.items() if value is not None})

    async def capabilities(self) -> dict[str, Any]:
        """The operations and the policy in force."""
        return await self.call_tool("melra_capabilities")

    async def plan(self, request: Mapping[str, Any]) -> Task:
        """Records a request and what policy says of it. Nothing runs."""
        return cast(Task, await self.call_tool("melra_plan", request))

    async def execute(self, task_id: str, approval: Approval | Challenge | None = None) -> Report:
        """Runs a task. Once the person has agreed, its own `approval` will do as the second argument."""
        return cast(Report, await self._call("melra_execute", taskId=task_id, approval=approval and _echo(approval)))

    async def status(self, task_id: str, *, output: bool = False) -> Task:
        """With `output`, a command that has ended comes with what it printed."""
        return cast(Task, await self._call("melra_task_status", taskId=task_id, output=output or None))

    async def cancel(self, task_id: str) -> Task:
        """Withdraws a task, or signals one that runs."""
        return cast(Task, await self._call("melra_task_cancel", taskId=task_id))

    async def receipt(self, *, task_id: str | None = None, receipt_id: str | None = None) -> Receipts:
        if not (task_id or receipt_id):
            raise ValueError("melra_receipt_selector_required: give task_id or receipt_id")
        return cast(Receipts, await self._call("melra_receipt", taskId=task_id, receiptId=receipt_id))

    async def judge(
        self, task_id: str, judgement_id: str, verdict: Verdict, *, identity: Identity, rationale: str | None = None
    ) -> Report:
        """Answers a semantic question about another principal's task."""
        _require_one_of("verdict", verdict, get_args(Verdict))
        question = {"taskId": task_id, "judgementId": judgement_id}
        answer = {"verdict": verdict, "identity": identity, "rationale": rationale}
        return cast(Report, await self._call("melra_task_judge", **question, **answer))

    async def plan_workflow(self, definition: Mapping[str, Any], *, params: Mapping[str, Any] | None = None) -> Run:
        """Checks a definition and records a run of it. Nothing runs."""
        return cast(Run, await self._call("melra_workflow_plan", definition=definition, params=params))

    async def advance_workflow(
        self,
        workflow_id: str,
        *,
        approvals: Sequence[Approval | Challenge] | None = None,
        inputs: Sequence[NodeInput] | None = None,
        until: Literal["wave", "blocked"] | None = None,
    ) -> Advanced:
        """Runs the nodes that are ready, or with `until="blocked"` all that can run."""
        answers = {"approvals": [_echo(approval) for approval in approvals or ()], "inputs": list(inputs or ())}
        return cast(Advanced, await self._on_run("melra_workflow_advance", workflow_id, until=until, **answers))

    async def workflow_status(self, workflow_id: str) -> Run:
        return cast(Run, await self._on_run("melra_workflow_status", workflow_id))

    async def cancel_workflow(self, workflow_id: str) -> Run:
        return cast(Run, await self._on_run("melra_workflow_cancel", workflow_id))

    async def control_workflow(self, workflow_id: str, action: ControlAction) -> Run:
        _require_one_of("action", action, get_args(ControlAction))
        return cast(Run, await self._on_run("melra_workflow_control", workflow_id, action=action))

    async def _on_run(self, name: str, workflow_id: str, **arguments: object) -> object:
        if not _UUID.fullmatch(str(workflow_id)):
            raise ValueError("melra_workflow_id_invalid: expected a UUID")
        return await self._call(name, workflowId=workflow_id, **arguments)


def _echo(approval: Approval | Challenge) -> dict[str, object]:
    """The server refuses a challenge's other keys."""
    return {key: value for key, value in approval.items() if key in ("approvalId", "phrase")}


def _require_one_of(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"melra_{name}_invalid: expected one of {', '.join(choices)}")
