export interface ToolResult {
  /** What the model reads. An exception or a timeout is described here like any other result. */
  readonly output: string;
  readonly failed: boolean;
}

/** A tool's state for one run. Calls come one at a time. */
export interface ToolSession {
  /** Rejects when `signal` fires, or when the tool itself cannot work. */
  call(input: string, signal: AbortSignal): Promise<ToolResult>;
  close(): Promise<void>;
}

export interface Tool {
  /** Costs nothing until the first call. */
  open(): ToolSession;
  close(): Promise<void>;
}
