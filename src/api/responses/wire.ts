/** What `POST /v1/responses` sends, and what the library returns. */
import type { ValidRequest } from "./request.ts";

export type ItemStatus = "in_progress" | "completed" | "incomplete";

export interface OutputText {
  type: "output_text";
  text: string;
  annotations: unknown[];
  logprobs: unknown[];
}

export interface ReasoningText {
  type: "reasoning_text";
  text: string;
}

export type OutputItem =
  | { type: "reasoning"; id: string; status: ItemStatus; summary: unknown[]; content: ReasoningText[] }
  | {
      type: "message";
      id: string;
      status: ItemStatus;
      role: "assistant";
      phase: "commentary" | "final_answer";
      content: OutputText[];
    }
  | { type: "function_call"; id: string; status: ItemStatus; call_id: string; name: string; arguments: string }
  | {
      type: "code_interpreter_call";
      id: string;
      status: ItemStatus;
      container_id: string;
      code: string;
      outputs: { type: "logs"; logs: string }[] | null;
    };

export interface UsageRound {
  input_tokens: number;
  cached_tokens: number;
  billed_cached_tokens: number;
  output_tokens: number;
  reasoning_tokens: number;
  tool_output_tokens: number;
  tool: string | null;
  source: string;
}

/** The two details objects hold numbers only, since clients validate them so. */
export interface Usage {
  input_tokens: number;
  input_tokens_details: { cached_tokens: number; cache_write_tokens: number };
  output_tokens: number;
  output_tokens_details: { reasoning_tokens: number };
  total_tokens: number;
  context_tokens: number;
  rounds: UsageRound[];
}

/** What is known of a round besides its bill. */
export interface RoundDetail {
  outcome: string;
  output_split: { analysis: number; commentary: number; final: number; framing: number };
  repairs: string[];
  prefill_ms: number;
  decode_ms: number;
}

export interface ModelResponse {
  id: string;
  object: "response";
  created_at: number;
  completed_at: number | null;
  status: "in_progress" | "completed" | "incomplete" | "cancelled" | "failed";
  incomplete_details: { reason: string } | null;
  error: { code: string; message: string } | null;
  model: string;
  output: OutputItem[];
  usage: Usage | null;
  round_details: RoundDetail[];
  cache_rule: string;
  instructions: string | null;
  tools: NonNullable<ValidRequest["tools"]>;
  temperature: number;
  top_p: number;
  /** The other settings of the request, as they were applied. */
  [setting: string]: unknown;
}

type InItem = { item_id: string; output_index: number };
type InPart = InItem & { content_index: number };

export type EventBody =
  | { type: "response.created" | "response.in_progress"; response: ModelResponse }
  | { type: "response.completed" | "response.incomplete" | "response.failed"; response: ModelResponse }
  | { type: "response.output_item.added" | "response.output_item.done"; output_index: number; item: OutputItem }
  | (InPart & { type: "response.content_part.added" | "response.content_part.done"; part: OutputText | ReasoningText })
  | (InPart & { type: "response.output_text.delta"; delta: string; logprobs: unknown[] })
  | (InPart & { type: "response.output_text.done"; text: string; logprobs: unknown[] })
  | (InPart & { type: "response.reasoning_text.delta"; delta: string })
  | (InPart & { type: "response.reasoning_text.done"; text: string })
  | (InItem & {
      type: "response.function_call_arguments.delta" | "response.code_interpreter_call_code.delta";
      delta: string;
    })
  | (InItem & { type: "response.function_call_arguments.done"; name: string; arguments: string })
  | (InItem & { type: "response.code_interpreter_call_code.done"; code: string })
  | (InItem & { type: `response.code_interpreter_call.${"in_progress" | "interpreting" | "completed"}` });

export type ResponseEvent = EventBody & { sequence_number: number };
