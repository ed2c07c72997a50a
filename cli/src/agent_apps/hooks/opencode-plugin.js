// MELRA's plugin for OpenCode 1. It passes each tool call to `melra hook opencode`, and stops those that MELRA denies.
// `melra setup --client opencode --write --hooks` replaces this file whole, and `--remove` deletes it.

import { spawn } from "node:child_process";

// Setup fills in this line.
const SETTINGS = { command: [], timeoutMs: 0, file: "" };

// OpenCode names an MCP tool `<server>_<tool>`, so a server's name must not be able to claim one of these.
const OWN_TOOLS = new Set(["apply_patch", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"]);

/** Runs the hook with `event` on its stdin. The promise never rejects: `failure` says why there was no exit code. */
function runHook(event) {
  const run = new Promise((resolve, reject) => {
    const input = JSON.stringify(event);
    const [program, ...args] = SETTINGS.command;
    const child = spawn(program, args);
    const timer = setTimeout(() => {
      child.kill("SIGKILL");
      reject(new Error("it did not answer in time"));
    }, SETTINGS.timeoutMs);
    child.on("error", (error) => {
      clearTimeout(timer);
      reject(error);
    });

    let stdout = "";
    let stderr = "";
    child.on("close", (code, signal) => {
      clearTimeout(timer);
      resolve({ code, stdout, stderr, failure: signal ? `it was ended by ${signal}` : undefined });
    });
    child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
    // A hook that ends before it has read its input is judged by its exit code.
    child.stdin.on("error", () => {});
    child.stdin.end(input);
  });
  return run.catch((error) => ({ failure: error.message }));
}

function describeFailure(cause) {
  return (
    `MELRA stopped this call because its hook failed: ${cause}. Tell the user to reinstall melra and run its setup ` +
    `again, or to delete ${SETTINGS.file} and restart OpenCode.`
  );
}

/** Returns why a call must not run, given the result of its hook, or `undefined` if it may. */
function findRefusal({ code, stdout, stderr, failure }) {
  if (failure) return describeFailure(failure);
  if (code === 2 && stderr.trim()) return stderr.trim();
  if (code !== 0) return describeFailure(`it exited with ${code}`);
  if (!stdout.trim()) return undefined;
  try {
    const answer = JSON.parse(stdout).hookSpecificOutput;
    // OpenCode gives a plugin no way to ask the person, so a question stops the call too.
    if (["deny", "ask"].includes(answer?.permissionDecision)) {
      return answer.permissionDecisionReason || "MELRA denied this call.";
    }
    return undefined;
  } catch {
    return describeFailure("its answer could not be read");
  }
}

/** Returns `mcp__<server>__<tool>` for a tool of one of the MCP `servers`, and any other name as it is. */
function qualifyToolName(tool, servers) {
  if (OWN_TOOLS.has(tool)) return tool;
  const candidates = servers.map((name) => name.replace(/[^\w-]/g, "_")).filter((name) => tool.startsWith(`${name}_`));
  const [server] = candidates.toSorted((first, second) => second.length - first.length);
  return server === undefined ? tool : `mcp__${server}__${tool.slice(server.length + 1)}`;
}

function textOf(parts) {
  const written = (parts ?? []).filter((part) => part.type === "text" && !part.synthetic);
  return written.map((part) => part.text).join("\n");
}

// OpenCode calls every export as a plugin, so there is only this one.
export async function MelraPlugin({ client, directory }) {
  let config = {};
  /** The id of each known session's parent, which is `undefined` for a root session. */
  const parents = new Map();
  /** The root sessions whose start has been reported, and whose end has not. */
  const started = new Set();
  /** The fields of each call that was let through and has not ended, by session and call id. */
  const openCalls = new Map();
  /** The last of the reports, which run one at a time because OpenCode does not wait for an event's handler. */
  let reports = Promise.resolve();

  async function findRoot(session) {
    if (!parents.has(session)) {
      const reply = await client.session.get({ path: { id: session } }).catch(() => undefined);
      if (reply?.data) parents.set(session, reply.data.parentID);
    }
    const parent = parents.get(session);
    return parent ? findRoot(parent) : session;
  }

  async function identify(session) {
    const root = await findRoot(session);
    return { session_id: root, agent_id: root === session ? undefined : session, cwd: directory };
  }

  /** Runs `work` with a session's fields, after the earlier reports. A report that fails stops nothing. */
  function report(session, work) {
    reports = reports.then(async () => work(await identify(session))).catch(() => {});
    return reports;
  }

  function endCall(session, callID, fields) {
    const key = `${session} ${callID}`;
    const call = openCalls.get(key);
    if (!openCalls.delete(key)) return undefined;
    return report(session, (ids) => runHook({ ...ids, ...call, ...fields }));
  }

  function endSession(session) {
    return report(session, (ids) => started.delete(session) && runHook({ ...ids, hook_event_name: "SessionEnd" }));
  }

  return {
    async config(loaded) {
      config = loaded;
    },

    async "chat.message"({ sessionID }, { parts }) {
      await report(sessionID, async (ids) => {
        // A subagent's prompt is written by the model.
        if (ids.agent_id) return;
        if (!started.has(sessionID)) {
          started.add(sessionID);
          await runHook({ ...ids, hook_event_name: "SessionStart" });
        }
        const prompt = textOf(parts);
        if (prompt) await runHook({ ...ids, hook_event_name: "UserPromptSubmit", prompt });
      });
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const name = qualifyToolName(tool, Object.keys(config.mcp ?? {}));
      // A copy is kept, so that the report after the call has the arguments that MELRA decided on.
      const call = { tool_name: name, tool_input: structuredClone(args ?? {}), tool_use_id: callID };
      await reports;
      const ids = await identify(sessionID);
      const refusal = findRefusal(await runHook({ ...ids, ...call, hook_event_name: "PreToolUse" }));
      if (refusal) throw new Error(refusal);
      openCalls.set(`${sessionID} ${callID}`, call);
    },

    async "tool.execute.after"({ sessionID, callID }, result) {
      // An MCP tool's result has `content` in place of `output`.
      const response = { output: result?.output ?? textOf(result?.content), exit: result?.metadata?.exit ?? undefined };
      const failure = { hook_event_name: "PostToolUseFailure", error: response.output };
      const success = { hook_event_name: "PostToolUse", tool_response: response };
      await endCall(sessionID, callID, result?.isError ? failure : success);
    },

    async event({ event: { type, properties } }) {
      if (type === "session.created") {
        parents.set(properties.info.id, properties.info.parentID);
      } else if (type === "message.part.updated" && properties.part.state?.status === "error") {
        // A tool that throws gets no `tool.execute.after`.
        const { sessionID, callID, state } = properties.part;
        await endCall(sessionID, callID, { hook_event_name: "PostToolUseFailure", error: state.error });
      } else if (type === "session.idle") {
        await report(properties.sessionID, (ids) =>
          runHook({ ...ids, hook_event_name: ids.agent_id ? "SubagentStop" : "Stop" }),
        );
      } else if (type === "session.deleted") {
        await endSession(properties.info.id);
      }
    },

    async dispose() {
      await Promise.all([reports, ...Array.from(started, endSession)]);
    },
  };
}
