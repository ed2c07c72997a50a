// One method for each of MELRA's tools.

import { createRequire } from "node:module";

import { Client, SdkError, SdkErrorCode } from "@modelcontextprotocol/client";

import { type Connection, open } from "./connection.js";
import type { MelraClientOptions } from "./options.js";
import type * as melra from "./types.js";

const { version } = createRequire(import.meta.url)("../package.json") as { version: string };
const DEFAULT_RUN_TIMEOUT_MS = 2_160_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** The JSON of a tool's reply. A refusal is thrown, with its text as the message. */
export function parseMelraToolResult<Reply = melra.JsonObject>(result: unknown): Reply {
  const { content, isError } = (result ?? {}) as { content?: unknown; isError?: unknown };
  const text: unknown = Array.isArray(content) ? content.find((item) => item?.type === "text")?.text : undefined;
  if (typeof text !== "string") throw new Error("melra_missing_text_result");
  if (isError) throw new Error(text);
  return JSON.parse(text) as Reply;
}

/** A refused call rejects. A denied or failed task is a normal result. */
export class MelraClient {
  readonly #mcp: Client;
  readonly #connection: Connection;
  readonly #runTimeoutMs: number;

  private constructor(options: MelraClientOptions) {
    const { clientName = "melra-sdk", clientVersion = version, runTimeoutMs = DEFAULT_RUN_TIMEOUT_MS } = options;
    if (!Number.isInteger(runTimeoutMs) || runTimeoutMs < 1 || runTimeoutMs > LONGEST_TIMER_MS) {
      throw new Error(`melra_run_timeout_invalid: expected an integer from 1 to ${LONGEST_TIMER_MS}`);
    }
    this.#runTimeoutMs = runTimeoutMs;
    this.#mcp = new Client({ name: clientName, version: clientVersion });
    this.#connection = open(options);
  }

  /** With no `url` or `socketPath`, starts `melra serve`. */
  static async connect(options: MelraClientOptions = {}): Promise<MelraClient> {
    const client = new MelraClient(options);
    try {
      await client.#mcp.connect(client.#connection.transport);
      return client;
    } catch (error) {
      await client.close();
      throw client.#withLastWords(error);
    }
  }

  /** Ends the session, and a server that this client started. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  /** The operations and the policy in force. */
  async capabilities(): Promise<melra.JsonObject> {
    return this.callTool("melra_capabilities");
  }

  /** Records a request and what policy says of it. Nothing runs. */
  async plan(request: melra.TaskRequest): Promise<melra.Task> {
    return this.callTool("melra_plan", request);
  }

  /** Runs a task. Once the person has agreed, its own `approval` will do as the second argument. */
  async execute(taskId: string, approval?: melra.Approval | melra.Challenge): Promise<melra.Report> {
    return this.callTool("melra_execute", { taskId, approval: approval && echo(approval) }, this.#runTimeoutMs);
  }

  /** With `output`, a command that has ended comes with what it printed. */
  async status(taskId: string, options: { output?: boolean } = {}): Promise<melra.Task> {
    return this.callTool("melra_task_status", { taskId, output: options.output });
  }

  /** Withdraws a task, or signals one that runs. */
  async cancel(taskId: string): Promise<melra.Task> {
    return this.callTool("melra_task_cancel", { taskId });
  }

  async receipt(selector: { taskId?: string; receiptId?: string }): Promise<melra.Receipts> {
    if (!selector?.taskId && !selector?.receiptId) {
      throw new Error("melra_receipt_selector_required: give taskId or receiptId");
    }
    return this.callTool("melra_receipt", selector);
  }

  /** Answers a semantic question about another principal's task. */
  async judge(opinion: melra.Opinion): Promise<melra.Report> {
    requireOneOf("verdict", opinion.verdict, ["yes", "no", "cannot_tell"]);
    return this.callTool("melra_task_judge", opinion);
  }

  /** Checks a definition and records a run of it. Nothing runs. */
  async planWorkflow(definition: melra.WorkflowDefinition, params?: melra.JsonObject): Promise<melra.Run> {
    return this.callTool("melra_workflow_plan", { definition, params });
  }

  /** Runs the nodes that are ready, or with `until` "blocked" all that can run. */
  async advanceWorkflow(
    workflowId: string,
    approvals: readonly (melra.Approval | melra.Challenge)[] = [],
    inputs: readonly melra.NodeInput[] = [],
    until?: "wave" | "blocked",
  ): Promise<melra.Advanced> {
    const input = { ...run(workflowId), approvals: approvals.map(echo), inputs, until };
    return this.callTool("melra_workflow_advance", input, this.#runTimeoutMs);
  }

  async workflowStatus(workflowId: string): Promise<melra.Run> {
    return this.callTool("melra_workflow_status", run(workflowId));
  }

  async cancelWorkflow(workflowId: string): Promise<melra.Run> {
    return this.callTool("melra_workflow_cancel", run(workflowId));
  }

  async controlWorkflow(workflowId: string, action: melra.ControlAction): Promise<melra.Run> {
    requireOneOf("action", action, ["pause", "resume", "suspend", "retry"]);
    return this.callTool("melra_workflow_control", { ...run(workflowId), action });
  }

  /** Calls any tool, and returns the JSON of its reply. */
  async callTool<Reply = melra.JsonObject>(name: string, input: object = {}, timeoutMs?: number): Promise<Reply> {
    const call = this.#mcp.callTool({ name, arguments: { ...input } }, { timeout: timeoutMs });
    const result = await call.catch((error: unknown) => {
      const hasEnded = error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed;
      throw hasEnded ? this.#withLastWords(error) : error;
    });
    return parseMelraToolResult(result);
  }

  #withLastWords(cause: unknown): unknown {
    const said = this.#connection.lastWords();
    return said && cause instanceof Error ? new Error(`${cause.message}\n${said}`, { cause }) : cause;
  }
}

/** The server refuses a challenge's other keys. */
function echo({ approvalId, phrase }: melra.Approval | melra.Challenge) {
  return { approvalId, phrase };
}

function run(workflowId: string) {
  if (!UUID.test(workflowId)) throw new Error("melra_workflow_id_invalid: expected a UUID");
  return { workflowId };
}

function requireOneOf(name: string, value: string, choices: string[]) {
  if (!choices.includes(value)) throw new Error(`melra_${name}_invalid: expected one of ${choices.join(", ")}`);
}
