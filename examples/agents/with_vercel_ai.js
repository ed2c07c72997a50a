// An agent of the Vercel AI SDK, whose tools come from MELRA through its MCP client.

import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";

const call = (toolName, input) => ({ type: "tool-call", toolCallId: toolName, toolName, input: JSON.stringify(input) });

/** Plans a write, executes it with its approval, and reports the status. */
function nextTurn([task, report]) {
  if (!task) {
    const operation = { kind: "file", action: "write", path: "note.txt", content: "Hello from an agent" };
    return call("melra_plan", { goal: "Leave a note", operation });
  }
  const { approvalId, phrase } = task.approval;
  if (!report) return call("melra_execute", { taskId: task.id, approval: { approvalId, phrase } });
  return { type: "text", text: `The task is ${report.task.status}.` };
}

// A real agent takes its model from a provider.
const model = new MockLanguageModelV3({
  async doGenerate({ prompt }) {
    const results = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    const turn = nextTurn(results.map(({ output }) => JSON.parse(output.value[0].text)));
    const finishReason = { unified: turn.type === "text" ? "stop" : "tool-calls" };
    return { content: [turn], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  },
});

const scratch = mkdtempSync(join(tmpdir(), "melra-"));
const env = { MELRA_HOME: join(scratch, "home"), MELRA_WORKSPACE: join(scratch, "workspace") };
mkdirSync(env.MELRA_WORKSPACE);
process.on("exit", () => rmSync(scratch, { recursive: true }));

const transport = new StdioTransport({ command: process.env.MELRA_BIN ?? "melra", args: ["serve"], env });
const melra = await createMCPClient({ transport });
try {
  const { text } = await generateText({
    model,
    tools: await melra.tools(),
    prompt: "Leave a note in note.txt. I approve that write.",
    stopWhen: stepCountIs(5),
    experimental_telemetry: { isEnabled: false },
  });
  console.log(text);
  console.log("The file says:", readFileSync(join(env.MELRA_WORKSPACE, "note.txt"), "utf8"));
} finally {
  await melra.close();
}
