// Every tool over every transport.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { parseMelraToolResult } from "@melra/sdk";

import { Site } from "./site.js";

const WRITE = { goal: "Note", operation: { kind: "file", action: "write", path: "a.txt", content: "héllo" } };

for (const transport of ["stdio", "http", "socket"] as const) {
  test(`over ${transport}`, async (t) => {
    const site = new Site(t);
    const client = await site.connect(transport === "stdio" ? undefined : (await site.listen(transport)).options);
    const file = (name: string) => join(site.workspace, name);

    await t.test("a write needs approval and runs once", async () => {
      const { id: taskId, approval } = await client.plan(WRITE);
      await assert.rejects(client.execute(taskId), { message: "approval_required" });
      assert.ok(!existsSync(file("a.txt")));

      const { receipt, certificate } = await client.execute(taskId, approval);
      assert.equal(readFileSync(file("a.txt"), "utf8"), "héllo");
      assert.equal((await client.status(taskId)).status, "verified_success");
      assert.deepEqual(await client.receipt({ taskId }), { receipts: [receipt], certificate });
      assert.deepEqual((await client.receipt({ receiptId: receipt?.receiptId })).receipts, [receipt]);
      await assert.rejects(client.execute(taskId, approval), { message: /^task_not_executable/ });
    });

    await t.test("denied and cancelled tasks are results", async () => {
      assert.match(JSON.stringify(await client.capabilities()), /"file"/);
      assert.equal((await client.plan({ ...WRITE, forbiddenEffects: ["mutate"] })).status, "policy_blocked");
      assert.equal((await client.cancel((await client.plan(WRITE)).id)).status, "cancelled");
    });

    await t.test("a large reply arrives whole", async () => {
      const content = '"\n'.repeat(2_000_000);
      writeFileSync(file("big.txt"), content);
      const { id } = await client.plan({ goal: "Read", operation: { kind: "file", action: "read", path: "big.txt" } });
      assert.ok((await client.execute(id)).output?.content === content);
    });

    await t.test("a command's output can be had again", async () => {
      writeFileSync(file("log.txt"), "41 passed");
      const operation = { kind: "terminal", action: "run", command: "cat", args: ["log.txt"] };
      const { id } = await client.plan({ goal: "Look", operation });
      await client.execute(id);
      assert.equal((await client.status(id, { output: true })).output?.stdout, "41 passed");
    });

    await t.test("a judge settles a question", async () => {
      const requiredEvidence = [{ type: "semantic", question: "Is it polite?" }];
      const { id: taskId, approval } = await client.plan({ ...WRITE, requiredEvidence });
      const [{ judgementId }] = (await client.execute(taskId, approval)).task.judgements!;
      const identity = { principal: { kind: "human", id: "ana" } } as const;
      const { task } = await client.judge({ taskId, judgementId, verdict: "yes", identity });
      assert.equal(task.status, "verified_success");
    });

    await t.test("a workflow takes params, answers and control", async () => {
      const request = { goal: "Note", operation: { ...WRITE.operation, path: "${{ params.file }}" } };
      const nodes = [
        { id: "ask", type: "human_input", prompt: "Go?" },
        { id: "write", type: "operation", dependsOn: ["ask"], request },
      ];
      const definition = { schemaVersion: "1.1.0", name: "Note", params: { file: {} }, nodes };
      const { id } = await client.planWorkflow(definition, { file: "b.txt" });
      assert.equal((await client.advanceWorkflow(id)).run.status, "awaiting_input");
      assert.equal((await client.controlWorkflow(id, "pause")).status, "paused");
      await client.controlWorkflow(id, "resume");
      const { run } = await client.advanceWorkflow(id, [], [{ nodeId: "ask", value: "yes" }], "blocked");
      await client.advanceWorkflow(id, [run.nodes.write.approval!]);
      assert.equal((await client.workflowStatus(id)).status, "verified_complete");
      assert.equal(readFileSync(file("b.txt"), "utf8"), "héllo");

      const other = await client.planWorkflow(definition, { file: "c.txt" });
      assert.equal((await client.cancelWorkflow(other.id)).status, "cancelled");
    });
  });
}

test("bad arguments are refused before sending", async (t) => {
  const client = await new Site(t).connect();
  await assert.rejects(client.receipt({}), /melra_receipt_selector_required/);
  await assert.rejects(client.workflowStatus("3f2a"), /melra_workflow_id_invalid/);
  // @ts-expect-error: no such action
  await assert.rejects(client.controlWorkflow(crypto.randomUUID(), "stop"), /melra_action_invalid/);
  // @ts-expect-error: no such verdict
  await assert.rejects(client.judge({ verdict: "maybe" }), /melra_verdict_invalid/);
});

test("a result is its first text", () => {
  const content = [{ type: "image" }, { type: "text", text: '{"a":1}' }, { type: "text", text: "more" }];
  assert.deepEqual(parseMelraToolResult({ content }), { a: 1 });
  for (const result of [null, {}, { content: [{ type: "image" }] }]) {
    assert.throws(() => parseMelraToolResult(result), { message: "melra_missing_text_result" });
  }
});
