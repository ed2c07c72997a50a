"""Every tool over every transport, and each reply against its declared type."""

from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from melra import Advanced, Identity, MelraClient, Receipts, Report, Run, Task
from pydantic import TypeAdapter

pytestmark = pytest.mark.anyio

T = TypeVar("T")
WRITE = {"goal": "Note", "operation": {"kind": "file", "action": "write", "path": "a.txt", "content": "héllo"}}


async def test_a_write_needs_approval_and_runs_once(client: MelraClient, workspace: Path) -> None:
    task = conforming(Task, await client.plan(WRITE))
    with pytest.raises(RuntimeError, match=r"^approval_required"):
        await client.execute(task["id"])
    assert not (workspace / "a.txt").exists()

    report = conforming(Report, await client.execute(task["id"], task["approval"]))
    assert (workspace / "a.txt").read_text(encoding="utf-8") == "héllo"
    assert (await client.status(task["id"]))["status"] == "verified_success"
    kept = conforming(Receipts, await client.receipt(task_id=task["id"]))
    assert kept == {"receipts": [report["receipt"]], "certificate": report["certificate"]}
    assert (await client.receipt(receipt_id=report["receipt"]["receiptId"]))["receipts"] == kept["receipts"]
    with pytest.raises(RuntimeError, match=r"^task_not_executable"):
        await client.execute(task["id"], task["approval"])


async def test_denied_and_cancelled_tasks_are_results(client: MelraClient) -> None:
    assert "file" in str(await client.capabilities())
    assert (await client.plan({**WRITE, "forbiddenEffects": ["mutate"]}))["status"] == "policy_blocked"
    assert (await client.cancel((await client.plan(WRITE))["id"]))["status"] == "cancelled"


async def test_a_large_reply_arrives_whole(client: MelraClient, workspace: Path) -> None:
    content = '"\n' * 2_000_000
    (workspace / "big.txt").write_text(content)
    task = await client.plan({"goal": "Read", "operation": {"kind": "file", "action": "read", "path": "big.txt"}})
    assert (await client.execute(task["id"]))["output"]["content"] == content


async def test_a_commands_output_can_be_had_again(client: MelraClient, workspace: Path) -> None:
    task = await client.plan({"goal": "Look", "operation": {"kind": "terminal", "action": "run", "command": "pwd"}})
    await client.execute(task["id"])
    kept = conforming(Task, await client.status(task["id"], output=True))
    assert kept["output"]["stdout"] == f"{workspace.resolve()}\n"


async def test_a_judge_settles_a_question(client: MelraClient) -> None:
    task = await client.plan({**WRITE, "requiredEvidence": [{"type": "semantic", "question": "Is it polite?"}]})
    (question,) = conforming(Report, await client.execute(task["id"], task["approval"]))["task"]["judgements"]
    judge: Identity = {"principal": {"kind": "human", "id": "ana"}}
    report = await client.judge(task["id"], question["judgementId"], "yes", identity=judge, rationale="It is")
    assert conforming(Report, report)["task"]["status"] == "verified_success"


async def test_a_workflow_takes_params_answers_and_control(client: MelraClient, workspace: Path) -> None:
    write = {"kind": "file", "action": "write", "path": "${{ params.file }}", "content": "done"}
    nodes = [
        {"id": "ask", "type": "human_input", "prompt": "Go?"},
        {"id": "write", "type": "operation", "dependsOn": ["ask"], "request": {"goal": "Note", "operation": write}},
    ]
    definition = {"schemaVersion": "1.1.0", "name": "Note", "params": {"file": {}}, "nodes": nodes}
    run = conforming(Run, await client.plan_workflow(definition, params={"file": "b.txt"}))["id"]
    assert (await client.advance_workflow(run))["run"]["status"] == "awaiting_input"
    assert (await client.control_workflow(run, "pause"))["status"] == "paused"
    await client.control_workflow(run, "resume")
    held = await client.advance_workflow(run, inputs=[{"nodeId": "ask", "value": "yes"}], until="blocked")
    approval = conforming(Advanced, held)["run"]["nodes"]["write"]["approval"]
    await client.advance_workflow(run, approvals=[approval])
    assert (await client.workflow_status(run))["status"] == "verified_complete"
    assert (workspace / "b.txt").read_text() == "done"

    other = await client.plan_workflow(definition, params={"file": "c.txt"})
    assert (await client.cancel_workflow(other["id"]))["status"] == "cancelled"


async def test_bad_arguments_are_refused_before_sending() -> None:
    unconnected = MelraClient()
    wrong: Any = "maybe"
    for call in (
        unconnected.receipt(),
        unconnected.workflow_status("3f2a"),
        unconnected.control_workflow("00000000-0000-4000-8000-000000000000", wrong),
        unconnected.judge("task", "question", wrong, identity=wrong),
    ):
        with pytest.raises(ValueError, match=r"^melra_"):
            await call


def conforming(shape: type[T], reply: T) -> T:
    _check(shape, reply)
    return reply


def _check(shape: Any, value: Any) -> None:
    if is_typeddict(shape):
        assert shape.__required_keys__ <= value.keys(), shape
        for key, field in get_type_hints(shape).items():
            if key in value:
                _check(field, value[key])
    elif get_origin(shape) in (list, dict):
        assert isinstance(value, get_origin(shape))
        for item in value.values() if isinstance(value, dict) else value:
            _check(get_args(shape)[-1], item)
    else:
        TypeAdapter(shape).validate_python(value, strict=True)
