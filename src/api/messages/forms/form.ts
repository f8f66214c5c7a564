/** The wire form of a tool that the runtime runs: how a request asks for it, and the blocks of a call to it. */
import type { JsonObject } from "../../../../harmony/message.ts";
import type { ToolResult } from "../../../../tools/tool.ts";
import type { ServerCallee } from "../../../model/conversation.ts";
import type { OutputFile } from "../../files/output-files.ts";
import type { History } from "../../run/decode/history.ts";
import type { ToolSet } from "../../run/decode/tool-set.ts";
import { newId } from "../../run/ids.ts";
import type { Seal } from "../../run/seal.ts";
import type { WriteInput } from "../exact-inputs.ts";
import type { OfferedTools } from "../offered-tools.ts";
import type { MessagesRequest } from "../request.ts";
import type { BlockByType, InputBlock } from "../request-blocks.ts";
import type { DeclaredTool } from "../request-tools.ts";
import type { Block, ServerUse } from "../wire.ts";

/** Why a call never ran. It still gets an error result, so that the client can send the message back unchanged. */
export type SkipReason = "unavailable" | "too_many_requests";

export interface EndedCall {
  readonly callee: ServerCallee;
  readonly use: ServerUse;
  readonly input: string;
  readonly outcome: ToolResult | SkipReason;
  readonly made?: readonly OutputFile[];
  readonly seal: Seal;
  readonly now: Date;
}

interface Declaration {
  readonly tools: ToolSet;
  readonly param: string;
  readonly request: MessagesRequest;
  readonly offered: OfferedTools;
  /** The server's tools, by name. */
  readonly permitted: ReadonlyMap<string, unknown>;
}

export interface Replay {
  readonly history: History;
  readonly seal: Seal;
  readonly writeInput: WriteInput;
  /** The message's `server_tool_use` blocks, by id. */
  readonly uses: ReadonlyMap<string, BlockByType<"server_tool_use">>;
  readonly param: string;
}

export interface WireForm<Declared extends DeclaredTool = DeclaredTool, Sent extends InputBlock = InputBlock> {
  /** The runtime's name for the tool and its function. Undefined for the fallback, which handles all other tools. */
  readonly serves?: { readonly tool: string; readonly name?: string };
  /** The property that holds the input, for a tool that takes text. */
  readonly textProperty?: string;
  /** If defined, the call is sent only after it has ended, with this input. */
  inputAtEnd?(call: EndedCall): JsonObject;
  /** Undefined for a tool that is declared with another. */
  declare?(declared: Declared, declaration: Declaration): void | Promise<void>;
  use(callee: ServerCallee): ServerUse;
  result(call: EndedCall): Block;
  /** Adds a block that a client sent back to the history. */
  replay(block: Sent, replay: Replay): void;
}

export const serverUse = (name: string): ServerUse => ({
  type: "server_tool_use",
  id: newId("srvtoolu"),
  name,
  input: {},
  caller: { type: "direct" },
});
