/** What `POST /v1/messages` sends. */
import type { Json } from "../../../harmony/message.ts";
import type { AnthropicError } from "../run/wire-errors.ts";

export type ServerUse =
  | { type: "server_tool_use"; id: string; name: string; input: Json; caller: { type: "direct" } }
  | { type: "mcp_tool_use"; id: string; name: string; server_name: string; input: Json };

interface WebCitation {
  type: "web_search_result_location";
  url: string;
  title: string;
  cited_text: string;
  encrypted_index: string;
}

export interface CompactionBlock {
  type: "compaction";
  content: string | null;
  encrypted_content: string | null;
  tool_changes?: readonly object[];
}

export type Block =
  | CompactionBlock
  | { type: "text"; text: string; citations?: WebCitation[] }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use"; id: string; name: string; input: Json; caller: { type: "direct" } }
  | ServerUse
  | {
      type: `${"code_execution" | "bash_code_execution" | "web_search" | "web_fetch"}_tool_result`;
      tool_use_id: string;
      content: object;
    }
  | { type: "mcp_tool_result"; tool_use_id: string; is_error: boolean; content: object };

export type BlockDelta =
  | { type: "compaction_delta"; content: string | null; encrypted_content: string | null }
  | { type: "text_delta"; text: string }
  | { type: "citations_delta"; citation: WebCitation }
  | { type: "thinking_delta"; thinking: string }
  | { type: "signature_delta"; signature: string }
  | { type: "input_json_delta"; partial_json: string };

export interface StopFields {
  stop_reason: string | null;
  stop_sequence: string | null;
  stop_details: null;
  container: { id: string; expires_at: string } | null;
}

interface WireMessage extends StopFields {
  id: string;
  type: "message";
  role: "assistant";
  model: string;
  content: Block[];
  usage: object;
}

export type MessageEvent =
  | { type: "message_start"; message: WireMessage }
  | { type: "content_block_start"; index: number; content_block: Block }
  | { type: "content_block_delta"; index: number; delta: BlockDelta }
  | { type: "content_block_stop"; index: number }
  | {
      type: "message_delta";
      delta: StopFields;
      usage: object;
      context_management: { applied_edits: readonly object[] } | null;
      truncated: object | null;
      round_details: object[];
      cache_rule: string;
      receipt: string | null;
    }
  | { type: "message_stop" }
  | AnthropicError;
