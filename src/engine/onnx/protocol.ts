/** What the engine and its worker thread say to each other. */
import type { Problem } from "../../errors.ts";
import type { Generation } from "../engine.ts";
import type { LoadOptions } from "./load.ts";
import type { JobEvent } from "./scheduler.ts";

export interface EngineOptions extends LoadOptions {
  readonly slots: number;
}

export interface EngineFacts {
  readonly contextTokens: number;
  readonly vocabulary: number;
}

export type Greeting = { readonly facts: EngineFacts } | { readonly refusal: Problem };

export type Command =
  | { readonly type: "submit"; readonly job: number; readonly generation: Generation }
  | { readonly type: "stop" | "release"; readonly job: number }
  | { readonly type: "close" };

export interface Report {
  readonly job: number;
  readonly event: JobEvent;
}
