/** What a run needs of tracing. OpenTelemetry itself is loaded only if an endpoint is set. */
import type { RunEvent } from "../../agent/events.ts";
import type { RunRequest } from "../../agent/request.ts";
import type { RunLabel } from "../../usage/round-entry.ts";

/** The request's W3C headers. */
export interface TraceParent {
  readonly traceparent: string;
  readonly tracestate: string;
}

export interface TracedRun {
  readonly label: RunLabel;
  readonly model: string;
  readonly request: RunRequest;
  readonly parent: TraceParent | undefined;
}

export interface RunTrace {
  read(event: RunEvent): void;
  /** What `work` sends to engines and MCP servers names the current span. */
  within<Result>(work: () => Result): Result;
}

export interface RunTracer {
  trace(run: TracedRun): RunTrace;
  /** Sends the last spans, but does not wait long for a collector that is down. */
  close(): Promise<void>;
}
