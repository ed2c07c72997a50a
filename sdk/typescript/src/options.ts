// How to reach a server.

export interface MelraCommonOptions {
  /** Default `melra-sdk`. */
  clientName?: string;
  clientVersion?: string;
  /** How long `execute` and `advanceWorkflow` wait, 36 minutes by default. Giving up does not stop a change. */
  runTimeoutMs?: number;
}

/** Starts a server, which ends with the client. */
export interface MelraStdioOptions extends MelraCommonOptions {
  /** Default `melra`. */
  command?: string;
  /** Default `["serve"]`. */
  args?: readonly string[];
  /** Where it runs, and so its workspace unless `env` names another. */
  cwd?: string;
  /** Added to this process's environment. */
  env?: Record<string, string>;
}

/** Connects to `melra serve --http`. */
export interface MelraHttpOptions extends MelraCommonOptions {
  url: string | URL;
  token: string;
  /** Lets the token travel over plain http to another machine. */
  allowInsecureHttp?: boolean;
}

/** Connects to `melra serve --socket`. */
export interface MelraSocketOptions extends MelraCommonOptions {
  socketPath: string;
  token: string;
}

export type MelraClientOptions = MelraStdioOptions | MelraHttpOptions | MelraSocketOptions;
