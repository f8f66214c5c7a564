/** What `POST /v1/responses` sends, and what the library returns. */
import type { JsonObject } from "../../../harmony/message.ts";
import type { Visit } from "../../../tools/tool.ts";
import type { ForcingCause } from "../../agent/forced-answer.ts";
import type { OutputFile } from "../files/output-files.ts";
import type { UrlCitation } from "../run/citation-text.ts";
import type { WireLogprob } from "../run/logprobs.ts";
import type { RoundDetail, Usage, WireCuts } from "../run/usage.ts";
import type { ServedTool } from "./request-tools.ts";

export type ItemStatus = "in_progress" | "completed" | "incomplete" | "failed";

export type Annotation =
  | ({ type: "url_citation" } & UrlCitation)
  | {
      type: "container_file_citation";
      container_id: string;
      file_id: string;
      filename: string;
      start_index: number;
      end_index: number;
    };

export interface OutputText {
  type: "output_text";
  text: string;
  annotations: Annotation[];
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

type Item<Type> = { type: Type; id: string; status: ItemStatus };

export interface ReasoningItem extends Item<"reasoning"> {
  summary: SummaryText[];
  content: ReasoningText[];
  encrypted_content?: string;
}

type ClientCall<Type> = Item<Type> & { call_id: string; name: string; namespace?: string };
type McpCall<Type> = Item<Type> & { server_label: string; name: string; arguments: string };
type ListedTool = { name: string; description: string; input_schema: object; annotations: { read_only: boolean } };

export type WebAction = Visit & { queries?: string[]; sources?: { type: "url"; url: string }[] };

export interface ShellAction {
  commands: string[];
  timeout_ms: number | null;
  max_output_length: null;
}

export interface CommandOutput {
  stdout: string;
  stderr: string;
  outcome: { type: "exit"; exit_code: number } | { type: "timeout" };
}

export type PatchOperation =
  { type: "create_file" | "update_file"; path: string; diff: string } | { type: "delete_file"; path: string };

type ToolSearch<Type> = Item<Type> & { call_id: string | null; execution: "server" | "client" };

/** What a call in a container did to it. */
interface ContainerEffects {
  files?: OutputFile[];
  /** The container had expired or restarted, so the call did not find what earlier ones left. */
  state_lost?: true;
}

/** A call that the runtime makes. Its item stays open until it has the result. A client's shell has the same item. */
export type ServerCall = ContainerEffects &
  (
    | (Item<"shell_call"> & {
        call_id: string;
        action: ShellAction;
        environment: { type: "local" } | { type: "container_reference"; container_id: string };
      })
    | (Item<"code_interpreter_call"> & {
        container_id: string;
        code: string;
        outputs: ({ type: "logs"; logs: string } | { type: "image"; url: string })[] | null;
      })
    /** `arguments` and `output` are what the model wrote and read. */
    | (Item<"web_search_call"> & { action: WebAction; arguments: string; output?: string })
    | (McpCall<"mcp_call"> & {
        container_id?: string;
        approval_request_id: string | null;
        output: string | null;
        error: { type: "mcp_tool_execution_error"; content: unknown; message: string } | null;
      })
  );

export type OutputItem =
  | ReasoningItem
  | (Item<"compaction"> & { encrypted_content: string })
  | (Item<"message"> & { role: "assistant"; phase: "commentary" | "final_answer"; content: OutputText[] })
  | (ClientCall<"function_call"> & { arguments: string })
  | (ClientCall<"custom_tool_call"> & { input: string })
  | ServerCall
  | (Item<"shell_call_output"> & { call_id: string; output: CommandOutput[]; max_output_length: null })
  | (Item<"local_shell_call"> & {
      call_id: string;
      action: {
        type: "exec";
        command: string[];
        env: Record<string, string>;
        working_directory?: string;
        timeout_ms?: number;
      };
    })
  | (Item<"apply_patch_call"> & { call_id: string; operation: PatchOperation })
  | (ToolSearch<"tool_search_call"> & { arguments: JsonObject })
  | (ToolSearch<"tool_search_output"> & { tools: JsonObject[] })
  | McpCall<"mcp_approval_request">
  | (Item<"mcp_list_tools"> & { server_label: string; tools: ListedTool[] });

export interface ModelResponse<Unknown = null> {
  id: string;
  object: "response";
  created_at: number;
  completed_at: number | null;
  status: "in_progress" | "completed" | "incomplete" | "cancelled" | "failed";
  incomplete_details: { reason: string } | null;
  /** Why the runtime disabled the tools and forced the final answer, if it did. */
  answer_forced: ForcingCause | null;
  /** How many turns of each kind were left out of the prompt, if it was truncated. */
  truncated: WireCuts | null;
  /** Only if the format is not strict, and has keywords that cannot be enforced. */
  unenforced_keywords?: readonly string[];
  error: { code: string; message: string } | null;
  model: string;
  output: OutputItem[];
  usage: Usage<Unknown> | null;
  round_details: RoundDetail<Unknown>[];
  cache_rule: string;
  /** The signed receipt of its counts, rates and cost. Null until it has ended, and if it has no round on disk. */
  receipt: string | null;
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
type Ending<Unknown = null> = {
  type: "response.completed" | "response.incomplete" | "response.failed";
  response: ModelResponse<Unknown>;
};

export type EventBody<Unknown = null> =
  | { type: "response.created" | "response.in_progress"; response: ModelResponse<Unknown> }
  | Ending<Unknown>
  | { type: "runtime.prompt_progress"; done_tokens: number; total_tokens: number }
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
        | "response.mcp_call_arguments.delta"
        | "response.code_interpreter_call_code.delta";
      delta: string;
    })
  | (InItem & { type: "response.function_call_arguments.done"; name: string; arguments: string })
  | (InItem & { type: "response.code_interpreter_call_code.done"; code: string })
  | {
      type: `response.shell_call_command.${"added" | "done"}`;
      output_index: number;
      command_index: number;
      command: string;
    }
  | (InItem & { type: "response.mcp_call_arguments.done"; arguments: string })
  | (InPart & { type: "response.output_text.annotation.added"; annotation_index: number; annotation: Annotation })
  | (InItem & {
      type:
        | `response.${Exclude<ServerCall["type"], "shell_call"> | "mcp_list_tools"}.${"in_progress" | "completed"}`
        | "response.code_interpreter_call.interpreting"
        | "response.web_search_call.searching"
        | "response.mcp_call.failed";
    });

export type ResponseEvent<Unknown = null> = EventBody<Unknown> & { sequence_number: number };
export type TerminalEvent = Ending & { sequence_number: number };
