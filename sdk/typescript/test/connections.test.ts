// Starting a server, reaching one, and leaving.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { Site } from "./site.js";

const MKDIR = { goal: "Make a folder", operation: { kind: "file", action: "mkdir", path: "made" } };
const inPackage = (path: string) => new URL(path, import.meta.resolve("@melra/sdk"));

test("the version is the binary's", (t) => {
  const binary = execFileSync(join(new Site(t).root, "melra"), ["version"], { encoding: "utf8" });
  assert.equal(JSON.parse(readFileSync(inPackage("../package.json"), "utf8")).version, binary.trim());
});

test("guardrails go off only on purpose", async (t) => {
  const site = new Site(t);
  Object.assign(process.env, { MELRA_UNHINGED: "1", MELRA_SOCKET: join(site.root, "melra.sock") });
  assert.equal((await (await site.connect()).plan(MKDIR)).status, "awaiting_approval");
  assert.equal((await (await site.connect({ env: { MELRA_UNHINGED: "1" } })).plan(MKDIR)).status, "planned");
});

test("cwd outranks an inherited workspace", async (t) => {
  const site = new Site(t);
  const cwd = join(site.root, "other");
  mkdirSync(cwd);
  const client = await site.connect({ cwd });
  const { id, approval } = await client.plan(MKDIR);
  await client.execute(id, approval);
  assert.ok(existsSync(join(cwd, "made")));
});

test("a server that does not start says why", async (t) => {
  const site = new Site(t);
  await assert.rejects(site.connect({ args: ["serve", "--no-such-flag"] }), /--no-such-flag/);
  await assert.rejects(site.connect({ command: join(site.root, "absent") }), /ENOENT/);
});

for (const transport of ["http", "socket"] as const) {
  test(`over ${transport}, the token must be given and right`, async (t) => {
    const site = new Site(t);
    const { options } = await site.listen(transport);
    process.env.MELRA_HTTP_TOKEN = options.token;
    await assert.rejects(site.connect({ ...options, token: " " }), { message: /^melra_token_required/ });
    await assert.rejects(site.connect({ ...options, token: "wrong" }), { message: /^melra_unauthorized/ });
  });
}

test("closing does not wait for a server that hangs", async (t) => {
  const site = new Site(t);
  const { server, options } = await site.listen("http");
  const client = await site.connect(options);
  server.kill("SIGSTOP");
  await client.close();
  await assert.rejects(client.capabilities(), /not connected/i);
});

test("runTimeoutMs limits a run", async (t) => {
  const site = new Site(t);
  for (const runTimeoutMs of [0, 1.5, 2 ** 31]) {
    await assert.rejects(site.connect({ runTimeoutMs }), /melra_run_timeout_invalid/);
  }
  const client = await site.connect({ ...(await site.listen("http")).options, runTimeoutMs: 20 });
  const nodes = [{ id: "nap", type: "wait", durationMs: 600_000 }];
  const { id } = await client.planWorkflow({ schemaVersion: "1.1.0", name: "Nap", nodes });
  await assert.rejects(client.advanceWorkflow(id, [], [], "blocked"), /timed out/);
});

// The rule alone, so that nothing could be sent.
test("a token goes only to loopback or over https", async () => {
  const { endpoint } = await import(inPackage("endpoint.js").href);
  for (const path of ["", "/", "/mcp", "/mcp/"]) {
    assert.equal(endpoint(`http://[::1]:1${path}`).href, "http://[::1]:1/mcp");
  }
  assert.equal(endpoint("https://melra.invalid/team").pathname, "/team/mcp");
  assert.equal(endpoint("http://melra.invalid", true).pathname, "/mcp");
  assert.throws(() => endpoint("http://127.0.0.1.invalid"), /melra_insecure_url/);
  for (const url of ["ftp://localhost", "localhost:7457", ""]) assert.throws(() => endpoint(url), /melra_unsupported_url/);
});

test("the manual's program runs", (t) => {
  const { workspace: cwd } = new Site(t);
  const program = new URL("manual.js", import.meta.url);
  writeFileSync(program, readFileSync(new URL("sdk.md", import.meta.url), "utf8").split("```js\n")[1].split("```")[0]);
  assert.equal(execFileSync("node", [fileURLToPath(program)], { cwd, encoding: "utf8" }), "verified_success\n");
  assert.equal(readFileSync(join(cwd, "note.txt"), "utf8"), "Hi");
});
