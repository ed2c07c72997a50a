// `melra serve` in front of npm's reference servers. MELRA_BIN names the binary.

import assert from "node:assert/strict";
import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const here = (path) => join(import.meta.dirname, path);
const command = resolve(process.env.MELRA_BIN ?? here("../../../target/debug/melra"));
const filesystem = here("node_modules/.bin/mcp-server-filesystem");
const everything = here("node_modules/.bin/mcp-server-everything");

async function connect(t, mcpServers, mode = "legacy") {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "melra-upstream-")));
  const [workspace, policy] = [join(root, "workspace"), join(root, "policy.json")];
  mkdirSync(workspace);
  writeFileSync(policy, JSON.stringify({ mcpServers }));
  const client = new Client({ name: "upstream-test", version: "1" }, { versionNegotiation: { mode } });
  t.after(async () => {
    await client.close();
    rmSync(root, { recursive: true });
  });
  const env = { MELRA_HOME: join(root, "home"), MELRA_WORKSPACE: workspace, MELRA_POLICY: policy, MELRA_HARNESS_TOOLS: "1" };
  await client.connect(new StdioClientTransport({ command, args: ["serve"], env }));
  const call = async (name, input) => {
    const { isError, content } = await client.callTool({ name, arguments: input });
    if (isError) throw new Error(content[0].text);
    return { ...JSON.parse(content[0].text), attached: content.slice(1) };
  };
  const run = async (operation) => {
    const { id: taskId, approval } = await call("melra_plan", { goal: "Test", operation: { kind: "mcp", ...operation } });
    return call("melra_execute", { taskId, approval: approval && { approvalId: approval.approvalId, phrase: approval.phrase } });
  };
  return { client, call, run, workspace };
}

async function everythingOverHttp(t) {
  const execArgv = ["--import", here("loopback.js")];
  const server = fork(everything, ["streamableHttp"], { execArgv, stdio: ["ignore", "ignore", "ignore", "ipc"] });
  t.after(() => server.kill("SIGKILL"));
  const [port] = await once(server, "message");
  return { url: `http://127.0.0.1:${port}/mcp` };
}

for (const mode of ["legacy", { pin: "2026-07-28" }]) {
  test(`server-filesystem writes only once approved, when negotiation is ${JSON.stringify(mode)}`, async (t) => {
    const files = { command: filesystem, args: ["."], readTools: ["read_text_file"] };
    const { client, call, run, workspace } = await connect(t, { files }, mode);
    const { output } = await run({ action: "list", server: "files" });
    const listed = (await client.listTools()).tools.filter((tool) => tool.name.startsWith("files__"));
    assert.deepEqual(
      listed.map((tool) => [tool.name, tool.inputSchema, tool.annotations.readOnlyHint]),
      output.tools.map((tool) => [`files__${tool.name}`, tool.inputSchema, tool.name === "read_text_file"]),
    );

    const path = join(workspace, "note.txt");
    const { status, taskId, phrase } = await call("files__write_file", { path, content: "café" });
    assert.equal(status, "approval_required");
    assert.ok(!existsSync(path));
    assert.equal((await call("approve", { taskId, phrase })).status, "verified_success");
    assert.equal(readFileSync(path, "utf8"), "café");

    const { result } = await call("files__read_text_file", { path });
    assert.deepEqual([result.content, result.structuredContent], [[{ type: "text", text: "café" }], { content: "café" }]);
    const missing = await call("files__read_text_file", { path: join(workspace, "none") });
    assert.deepEqual([missing.status, missing.result.success], ["failed", false]);
    assert.match(missing.result.content[0].text, /ENOENT/);
    // The server calls this one read-only, and the policy does not.
    assert.equal((await call("files__list_directory", { path: workspace })).status, "approval_required");
  });
}

for (const [transport, reach] of Object.entries({ stdio: () => ({ command: everything }), HTTP: everythingOverHttp })) {
  test(`server-everything gives text, structure and images over ${transport}`, async (t) => {
    const all = { ...(await reach(t)), readTools: ["echo", "get-tiny-image"] };
    const { call, run } = await connect(t, { all });
    const use = (tool, input) => run({ action: "call", server: "all", tool, arguments: input });

    const words = Array.from({ length: 20 }, (_, number) => `word ${number}`);
    const echoes = await Promise.all(words.map((message) => use("echo", { message })));
    assert.deepEqual(echoes.map(({ output }) => output.content[0].text), words.map((word) => `Echo: ${word}`));

    const { task, receipt, output } = await use("get-structured-content", { location: "Chicago" });
    assert.deepEqual([task.status, receipt.capability, receipt.target], ["verified_success", "mcp.call", "all/get-structured-content"]);
    assert.equal(typeof output.structuredContent.temperature, "number");

    for (const reply of [await use("get-tiny-image"), await call("all__get-tiny-image", {})]) {
      const [image] = reply.attached;
      assert.deepEqual([image.type, image.mimeType, atob(image.data).slice(1, 4)], ["image", "image/png", "PNG"]);
      assert.equal((reply.output ?? reply.result).content[1].data, "(image 1 of this reply)");
    }

    const slow = { kind: "mcp", action: "call", server: "all", tool: "trigger-long-running-operation", arguments: { duration: 600, steps: 600 } };
    const { id, approval } = await call("melra_plan", { goal: "Wait", operation: slow, budget: { maxDurationMs: 300 } });
    const cut = await call("melra_execute", { taskId: id, approval: { approvalId: approval.approvalId, phrase: approval.phrase } });
    assert.equal(cut.task.status, "recovery_required");
    assert.equal((await use("get-sum", { a: 2, b: 3 })).output.content[0].text, "The sum of 2 and 3 is 5.");
  });
}

test("server-everything starts from an entry with variables, and its long names are called by their aliases", async (t) => {
  const name = "a-server-with-quite-a-long-name";
  const entry = { command: `\${NO_SUCH_VARIABLE:-${everything}}`, readTools: ["trigger-long-running-operation"] };
  const { client, call, run } = await connect(t, { [name]: entry });
  await run({ action: "list", server: name });
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.deepEqual(names.filter((listed) => !/^[\w-]{1,64}$/.test(`mcp__melra__${listed}`)), []);
  const { result } = await call(names.find((listed) => listed.includes("__trigger-long-")), { duration: 0, steps: 1 });
  assert.match(result.content[0].text, /completed/);
});

test("the example governs a write and a read", () => {
  const env = { ...process.env, MELRA_BIN: command, FILESYSTEM_SERVER: filesystem };
  const shown = execFileSync(here("../../../examples/other-server.sh"), { env, encoding: "utf8" });
  assert.match(shown, /awaits approval[^]*"result": "VERIFIED_SUCCESS"[^]*"text": "Written through MELRA\."/);
});
