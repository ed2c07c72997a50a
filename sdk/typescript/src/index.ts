// A typed client for MELRA. The server decides and runs everything; this only carries the calls.

export { MelraClient, parseMelraToolResult } from "./client.js";
export type * from "./options.js";
export type * from "./types.js";
