export interface StdioServer {
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
}

export interface HttpServer {
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export type McpServer = StdioServer | HttpServer;

export interface McpLimits {
  /** For connecting and listing together, and then again for a call. */
  readonly timeoutSeconds: number;
}

/** As a namespace, these would be taken for a role, or for another tool. */
export const RESERVED_LABELS: readonly string[] = [
  "all",
  "assistant",
  "browser",
  "developer",
  "functions",
  "python",
  "system",
  "user",
];
