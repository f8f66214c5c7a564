/** What `POST /v1/messages` sends. */
import type { Json } from "../../../harmony/message.ts";
import type { AnthropicError } from "../http-errors.ts";

export type ExecutionResult =
  | { type: "code_execution_result"; stdout: string; stderr: string; return_code: number; content: [] }
  | { type: "code_execution_tool_result_error"; error_code: "unavailable" | "too_many_requests" };

export type Block =
  | { type: "text"; text: string }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use" | "server_tool_use"; id: string; name: string; input: Json; caller: { type: "direct" } }
  | { type: "code_execution_tool_result"; tool_use_id: string; content: ExecutionResult };

export type BlockDelta =
  | { type: "text_delta"; text: string }
  | { type: "thinking_delta"; thinking: string }
  | { type: "signature_delta"; signature: string }
  | { type: "input_json_delta"; partial_json: string };

export interface Ending {
  stop_reason: string | null;
  stop_sequence: string | null;
}

export interface Message extends Ending {
  id: string;
  type: "message";
  role: "assistant";
  model: string;
  content: Block[];
  usage: object;
}

export type MessageEvent =
  | { type: "message_start"; message: Message }
  | { type: "content_block_start"; index: number; content_block: Block }
  | { type: "content_block_delta"; index: number; delta: BlockDelta }
  | { type: "content_block_stop"; index: number }
  | { type: "message_delta"; delta: Ending; usage: object; round_details: object[]; cache_rule: string }
  | { type: "message_stop" }
  | AnthropicError;
