// Drives the plugin that `melra setup` writes for OpenCode, with a hook that logs its events and answers as it is told.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { melra } from "./listener.js";

/** Sets OpenCode up in a new folder and loads the plugin. With `script`, that shell script stands in for MELRA. */
async function loadPlugin(t, script) {
  const root = mkdtempSync(join(tmpdir(), "melra-plugin 'é' $&-"));
  t.after(() => rmSync(root, { recursive: true }));
  const directory = join(root, "project");
  mkdirSync(directory);
  const env = { HOME: root, PATH: process.env.PATH };
  const words = ["init", "--client", "opencode", "--write", "--hooks"];
  const { hookFile } = JSON.parse(execFileSync(melra, words, { cwd: directory, env }));

  const log = join(root, "events");
  let source = readFileSync(hookFile.path, "utf8");
  if (script !== undefined) {
    const command = script ? ["/bin/sh", "-c", `cat >> "$0"; echo >> "$0"; ${script}`, log] : [join(root, "missing")];
    source += `SETTINGS.command = ${JSON.stringify(command)}; SETTINGS.timeoutMs = ${script.includes("sleep") ? 1 : 60_000};`;
  }
  writeFileSync(join(root, "plugin.mjs"), source);
  const { MelraPlugin } = await import(pathToFileURL(join(root, "plugin.mjs")));
  const client = { session: { get: async ({ path }) => ({ data: { parentID: { child: "root" }[path.id] } }) } };
  const plugin = await MelraPlugin({ client, directory });
  const events = () => readFileSync(log, "utf8").trim().split("\n").map(JSON.parse);
  return { plugin, directory, events, file: hookFile.path };
}

function before(plugin, tool, args, sessionID = "root") {
  return plugin["tool.execute.before"]({ tool, sessionID, callID: tool }, { args });
}

test("the real hook passes a read and stops a push", async (t) => {
  const { plugin } = await loadPlugin(t);
  await before(plugin, "bash", { command: "ls" });
  await assert.rejects(before(plugin, "bash", { command: "git push" }, "other"), /melra approve/);
});

test("a hook that gives no answer stops the call, and nothing else", async (t) => {
  for (const [script, cause] of [
    ["", "ENOENT"],
    ["exit 101", "exited with 101"],
    ["kill -KILL $$", "SIGKILL"],
    ["exec sleep 60", "in time"],
    ["echo nonsense", "could not be read"],
  ]) {
    await t.test(cause, async (inner) => {
      const { plugin, file } = await loadPlugin(inner, script);
      const namesCauseAndFile = ({ message }) => message.includes(cause) && message.includes(file);
      await assert.rejects(before(plugin, "bash", { command: "ls" }), namesCauseAndFile);
      await plugin["chat.message"]({ sessionID: "root" }, { parts: [{ type: "text", text: "go" }] });
      await plugin.dispose();
    });
  }
  const { plugin } = await loadPlugin(t, "echo 'the store is broken' >&2; exit 2");
  await assert.rejects(before(plugin, "bash", { command: "ls" }), { message: "the store is broken" });
});

test("a session is reported in order, with a subagent under its root", async (t) => {
  const { plugin, directory, events } = await loadPlugin(t, "true");
  const send = (type, properties) => void plugin.event({ event: { type, properties } });
  const parts = [
    { type: "text", text: "go" },
    { type: "text", text: "an attached file", synthetic: true },
  ];
  await plugin.config({ mcp: { my: {}, "my.notes": {}, apply: {} } });
  await plugin["chat.message"]({ sessionID: "root" }, { parts });
  await before(plugin, "bash", { command: "false" });
  await plugin["tool.execute.after"]({ sessionID: "root", callID: "bash" }, { output: "x", metadata: { exit: 1 } });
  await plugin["chat.message"]({ sessionID: "child" }, { parts });
  await before(plugin, "my_notes_add", { text: "a" }, "child");
  send("session.idle", { sessionID: "child" });
  await before(plugin, "apply_patch", {});
  const part = { sessionID: "root", callID: "apply_patch", state: { status: "error", error: "no match" } };
  send("message.part.updated", { part });
  send("message.part.updated", { part });
  send("session.idle", { sessionID: "root" });
  await plugin.dispose();

  const bash = { tool_name: "bash", tool_input: { command: "false" }, tool_use_id: "bash" };
  const note = { tool_name: "mcp__my_notes__add", tool_input: { text: "a" }, tool_use_id: "my_notes_add" };
  const patch = { tool_name: "apply_patch", tool_input: {}, tool_use_id: "apply_patch" };
  const event = (name, fields) => ({ hook_event_name: name, session_id: "root", cwd: directory, ...fields });
  assert.deepEqual(events(), [
    event("SessionStart"),
    event("UserPromptSubmit", { prompt: "go" }),
    event("PreToolUse", bash),
    event("PostToolUse", { ...bash, tool_response: { output: "x", exit: 1 } }),
    event("PreToolUse", { ...note, agent_id: "child" }),
    event("SubagentStop", { agent_id: "child" }),
    event("PreToolUse", patch),
    event("PostToolUseFailure", { ...patch, error: "no match" }),
    event("Stop"),
    event("SessionEnd"),
  ]);
});
