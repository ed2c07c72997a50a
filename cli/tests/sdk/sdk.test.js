// The official MCP SDK drives `melra serve`, in each era of the protocol. MELRA_BIN names the binary.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const command = resolve(process.env.MELRA_BIN ?? join(import.meta.dirname, "../../../target/debug/melra"));

async function connect(t, mode) {
  const root = mkdtempSync(join(tmpdir(), "melra-sdk-"));
  const workspace = join(root, "workspace");
  mkdirSync(workspace);
  const client = new Client({ name: "sdk-test", version: "1" }, { versionNegotiation: { mode } });
  t.after(async () => {
    await client.close();
    rmSync(root, { recursive: true });
  });
  const env = { MELRA_HOME: join(root, "home"), MELRA_WORKSPACE: workspace };
  await client.connect(new StdioClientTransport({ command, args: ["serve"], env }));
  return { client, workspace };
}

for (const [mode, era] of [
  ["legacy", "legacy"],
  ["auto", "modern"],
  [{ pin: "2026-07-28" }, "modern"],
]) {
  test(`a write goes from plan to receipt when negotiation is ${JSON.stringify(mode)}`, async (t) => {
    const { client, workspace } = await connect(t, mode);
    const call = async (name, input) => {
      const { isError, content } = await client.callTool({ name, arguments: input });
      if (isError) throw new Error(content[0].text);
      return JSON.parse(content[0].text);
    };
    assert.equal(client.getProtocolEra(), era);
    assert.match(client.getInstructions(), /melra_plan/);
    const { tools } = await client.listTools();
    assert.ok(tools.some((tool) => tool.name === "melra_plan"));

    const operation = { kind: "file", action: "write", path: "note.txt", content: "from the SDK" };
    const { id: taskId, approval } = await call("melra_plan", { goal: "Leave a note", operation });
    await assert.rejects(call("melra_execute", { taskId }), { message: "approval_required" });
    assert.ok(!existsSync(join(workspace, "note.txt")));

    const approved = { taskId, approval: { approvalId: approval.approvalId, phrase: approval.phrase } };
    const { task, receipt, certificate } = await call("melra_execute", approved);
    assert.equal(task.status, "verified_success");
    assert.equal(readFileSync(join(workspace, "note.txt"), "utf8"), "from the SDK");
    assert.deepEqual(await call("melra_receipt", { taskId }), { receipts: [receipt], certificate });
    await assert.rejects(call("melra_execute", approved), { message: "task_not_executable:verified_success" });
  });
}
