/** The messages between the engine and its worker thread. */
import type { Problem } from "../../errors.ts";
import type { EngineFacts } from "./load.ts";
import type { Permit, Submission } from "./schedule/job.ts";
import type { JobEvent } from "./schedule/scheduler.ts";
import type { Traffic } from "./stepper.ts";

export type Greeting = { readonly facts: EngineFacts } | { readonly refusal: Problem };

export type Command =
  | { readonly type: "submit"; readonly job: number; readonly submission: Submission }
  | { readonly type: "allow"; readonly job: number; readonly permit: Permit }
  | { readonly type: "stop" | "release"; readonly job: number }
  | { readonly type: "close" };

export interface Report {
  readonly job: number;
  readonly event: JobEvent;
  /** Bytes transferred in the latest step. Sent when a job ends. */
  readonly traffic?: Traffic;
}
