/** The messages between the engine and its worker thread. */
import type { Problem } from "../../errors.ts";
import type { EngineFacts } from "./load.ts";
import type { Submission, TokenConstraint } from "./schedule/job.ts";
import type { JobEvent } from "./schedule/scheduler.ts";
import type { Traffic } from "./stepper.ts";

export type LoadResult = { readonly facts: EngineFacts } | { readonly refusal: Problem };

export type WorkerCommand =
  | { readonly type: "submit"; readonly job: number; readonly submission: Submission }
  | { readonly type: "allow"; readonly job: number; readonly permit: TokenConstraint }
  | { readonly type: "stop" | "release"; readonly job: number }
  | { readonly type: "close" };

export interface WorkerReport {
  readonly job: number;
  readonly event: JobEvent;
  /** Bytes transferred in the latest step. Sent when a job ends. */
  readonly traffic?: Traffic;
}
