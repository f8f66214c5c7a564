import type { ServerCallee } from "../model/conversation.ts";
import type { ConversationSource, PromptSource } from "../model/prompt.ts";
import type { LoadedModel } from "../model/round-source.ts";
import type { Decoding } from "../model/transcript.ts";
import type { CacheRule } from "../usage/counts.ts";
import type { Meter } from "../usage/meter.ts";
import type { RunLabel } from "../usage/round-entry.ts";
import type { Containers } from "./containers.ts";
import type { ToolRequest } from "./run-tools.ts";

export interface ApprovedCall {
  readonly callee: ServerCallee;
  readonly input: string;
}

/** When the model replaces its history by a summary. The request's source must allow truncation, which it falls back on. */
export interface CompactionPolicy {
  /** The size of a prompt that is compacted first. It is at most three quarters of the context, and 0 compacts at once. */
  readonly atTokens?: number;
  /** Replace the runtime's own request for a summary. */
  readonly instructions?: string;
  /** The run ends after a compaction. */
  readonly pauses?: boolean;
}

export interface RunRequest extends Decoding {
  readonly source: PromptSource;
  /** How many answers to give to each prompt. */
  readonly choices?: number;
  /** For all rounds of an answer together. */
  readonly maxOutputTokens?: number;
  readonly maxToolCalls?: number;
  /** For all rounds of an answer together. When they are used up, the final answer is forced. */
  readonly maxReasoningTokens?: number;
  /** The API can only return arguments that are a JSON object, so the model is asked to correct any others. */
  readonly needsObjectArguments?: boolean;
  /** The client cannot take several calls at once (`parallel_tool_calls: false`), so it gets only the first. */
  readonly takesOneCall?: boolean;
  readonly tools?: ToolRequest;
  /** An approved call at the end of the conversation. It is executed before the first generation. */
  readonly approved?: ApprovedCall;
  readonly compaction?: CompactionPolicy;
}

export type ConversationRequest = RunRequest & { readonly source: ConversationSource };

export interface RunLimits {
  readonly rounds: number;
  readonly toolCalls: number;
  readonly reasoningTokens: number | null;
  readonly toolOutputTokens: number;
}

export interface AgentServices {
  readonly containers: Containers;
  readonly limits: RunLimits;
  readonly meter: Meter;
  nowMs(): number;
}

export type RunModel = LoadedModel & { readonly cacheRule: CacheRule };

export interface RunSetup {
  readonly services: AgentServices;
  readonly model: RunModel;
  readonly request: RunRequest;
  readonly label: RunLabel;
}
