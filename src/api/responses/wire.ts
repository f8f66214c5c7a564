/** What `POST /v1/responses` sends, and what the library returns. */
import type { WireLogprob } from "../logprobs.ts";
import type { RoundDetail, Usage } from "../usage.ts";
import type { ServedTool } from "./request.ts";

export type ItemStatus = "in_progress" | "completed" | "incomplete";

export interface OutputText {
  type: "output_text";
  text: string;
  annotations: unknown[];
  logprobs: WireLogprob[];
}

export interface ReasoningText {
  type: "reasoning_text";
  text: string;
}

export interface SummaryText {
  type: "summary_text";
  text: string;
}

export interface ReasoningItem {
  type: "reasoning";
  id: string;
  status: ItemStatus;
  summary: SummaryText[];
  content: ReasoningText[];
  encrypted_content?: string;
}

type ClientCall = { id: string; status: ItemStatus; call_id: string; name: string; namespace?: string };

export type OutputItem =
  | ReasoningItem
  | {
      type: "message";
      id: string;
      status: ItemStatus;
      role: "assistant";
      phase: "commentary" | "final_answer";
      content: OutputText[];
    }
  | (ClientCall & { type: "function_call"; arguments: string })
  | (ClientCall & { type: "custom_tool_call"; input: string })
  | {
      type: "code_interpreter_call";
      id: string;
      status: ItemStatus;
      container_id: string;
      code: string;
      outputs: { type: "logs"; logs: string }[] | null;
    };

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
  tools: ServedTool[];
  store: boolean;
  background: boolean;
  temperature: number;
  top_p: number;
  /** The other settings of the request, as they were applied. */
  [setting: string]: unknown;
}

type InItem = { item_id: string; output_index: number };
type InPart = InItem & { content_index: number };
type InSummary = InItem & { summary_index: number };
type Ending = { type: "response.completed" | "response.incomplete" | "response.failed"; response: ModelResponse };

export type EventBody =
  | { type: "response.created" | "response.in_progress"; response: ModelResponse }
  | Ending
  | { type: "response.output_item.added" | "response.output_item.done"; output_index: number; item: OutputItem }
  | (InPart & { type: "response.content_part.added" | "response.content_part.done"; part: OutputText | ReasoningText })
  | (InPart & { type: "response.output_text.delta"; delta: string; logprobs: WireLogprob[] })
  | (InPart & { type: "response.output_text.done"; text: string; logprobs: WireLogprob[] })
  | (InPart & { type: "response.reasoning_text.delta"; delta: string })
  | (InPart & { type: "response.reasoning_text.done"; text: string })
  | (InSummary & { type: `response.reasoning_summary_part.${"added" | "done"}`; part: SummaryText })
  | (InSummary & { type: "response.reasoning_summary_text.delta"; delta: string })
  | (InSummary & { type: "response.reasoning_summary_text.done"; text: string })
  | (InItem & { type: "response.custom_tool_call_input.done"; input: string })
  | (InItem & {
      type:
        | "response.function_call_arguments.delta"
        | "response.custom_tool_call_input.delta"
        | "response.code_interpreter_call_code.delta";
      delta: string;
    })
  | (InItem & { type: "response.function_call_arguments.done"; name: string; arguments: string })
  | (InItem & { type: "response.code_interpreter_call_code.done"; code: string })
  | (InItem & { type: `response.code_interpreter_call.${"in_progress" | "interpreting" | "completed"}` });

export type ResponseEvent = EventBody & { sequence_number: number };
export type TerminalEvent = Ending & { sequence_number: number };
