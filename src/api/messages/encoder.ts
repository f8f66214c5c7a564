import type { ToolResult } from "../../../tools/tool.ts";
import type { Limit, RunEnd, RunResult } from "../../agent/events.ts";
import type { KeptTurn } from "../../model/context/steps.ts";
import type { Callee, ServerCallee } from "../../model/conversation.ts";
import type { EventWithFiles, OutputFile } from "../files/output-files.ts";
import { endingFields, findFailure } from "../run/endings.ts";
import { newId } from "../run/ids.ts";
import type { Seal } from "../run/seal.ts";
import { toRoundDetail, toWireCuts } from "../run/usage.ts";
import { anthropicError } from "../run/wire-errors.ts";
import { type CarriedState, toCompactionBlock } from "./compaction.ts";
import type { AppliedEdit } from "./context-edits.ts";
import type { SkipReason } from "./forms/form.ts";
import { findBlockForm } from "./server-tools.ts";
import { toMessageCounts, toMessageUsage } from "./usage.ts";
import type { Block, BlockDelta, MessageEvent, ServerUse, StopFields } from "./wire.ts";

/** With `omitted`, a thinking block carries its text only in encrypted form, as its signature. */
export type ThinkingDisplay = "shown" | "omitted" | "none";

const LIMIT_REASONS: Readonly<Record<Limit, string>> = {
  outputTokens: "max_tokens",
  context: "model_context_window_exceeded",
  rounds: "pause_turn",
  toolCalls: "pause_turn",
  budget: "max_tokens",
  rate: "pause_turn",
  filter: "refusal",
};

const NOT_STOPPED: StopFields = { stop_reason: null, stop_sequence: null, stop_details: null, container: null };

function toStopFields(end: RunEnd): StopFields {
  if (end.reason === "limit") return { ...NOT_STOPPED, stop_reason: LIMIT_REASONS[end.limit] };
  if (end.reason === "clientTool") return { ...NOT_STOPPED, stop_reason: "tool_use" };
  if (end.reason === "compacted") return { ...NOT_STOPPED, stop_reason: "compaction" };
  if (end.reason !== "answered") return NOT_STOPPED;
  const stop_sequence = end.stopSequence ?? null;
  return { ...NOT_STOPPED, stop_reason: stop_sequence ? "stop_sequence" : "end_turn", stop_sequence };
}

/** The longest `cited_text` in Anthropic's citations. */
const CITED_CHARACTERS: number = 150;

interface MessageOptions {
  readonly id: string;
  readonly model: string;
  /** Sent to the client at the end, if the run used the container. */
  readonly container: { readonly id: string; readonly idleSeconds: number };
  readonly display: ThinkingDisplay;
  /** Undefined unless the request has `context_management`. */
  readonly appliedEdits: readonly AppliedEdit[] | undefined;
  readonly carried: CarriedState;
  readonly seal: Seal;
  readonly now: () => Date;
}

/** Encodes run events as Messages events. */
export class MessageEncoder {
  readonly #options: MessageOptions;
  #hasStarted: boolean = false;
  #index: number = -1;
  #open: Block["type"] | undefined;
  #thought: string[] = [];
  /** The open text block has a citation, so further text starts a new block. */
  #isCited: boolean = false;
  /** The server-side call that has no result yet. */
  #pendingCall: { readonly callee: ServerCallee; readonly use: ServerUse; input: string } | undefined;
  #hasUsedContainer: boolean = false;

  constructor(options: MessageOptions) {
    this.#options = options;
  }

  encode(event: EventWithFiles): MessageEvent[] {
    switch (event.type) {
      case "promptAdmitted": {
        if (this.#hasStarted) return [];
        this.#hasStarted = true;
        const usage = toMessageCounts(event.inputTokens, event.cachedTokens ?? 0, 0);
        const { id, model } = this.#options;
        const message = { id, model, type: "message", role: "assistant", ...NOT_STOPPED } as const;
        return [{ type: "message_start", message: { ...message, content: [], usage } }];
      }
      case "messageStart":
        if (event.channel !== "analysis") return [this.#start({ type: "text", text: "" })];
        return this.#options.display === "none" ? [] : [this.#start({ type: "thinking", thinking: "", signature: "" })];
      case "callStart":
        return this.#call(event.callee);
      case "citation": {
        const { url, title, excerpt } = event.source;
        const cited_text = [...excerpt].slice(0, CITED_CHARACTERS).join("");
        this.#isCited = true;
        const citation = { type: "web_search_result_location", url, title, cited_text, encrypted_index: "" } as const;
        return [this.#delta({ type: "citations_delta", citation })];
      }
      case "text":
        return this.#text(event.delta);
      case "messageEnd":
      case "callEnd":
        return this.#stop();
      case "toolStart":
        this.#hasUsedContainer ||= this.#pendingCall?.callee.usesContainer === true;
        return [];
      case "toolResult":
        return this.#result(event.result, event.made);
      case "roundStart":
        return this.#result("too_many_requests");
      case "compacted":
        return this.#compaction(event.turns);
      case "runEnd":
        return this.#end(event.result);
      default:
        return [];
    }
  }

  #start(content_block: Block): MessageEvent {
    this.#index += 1;
    this.#isCited = false;
    this.#open = content_block.type;
    return { type: "content_block_start", index: this.#index, content_block };
  }

  #delta(delta: BlockDelta): MessageEvent {
    return { type: "content_block_delta", index: this.#index, delta };
  }

  #json(partial_json: string): MessageEvent {
    return this.#delta({ type: "input_json_delta", partial_json });
  }

  #text(text: string): MessageEvent[] {
    switch (this.#open) {
      case "text":
        return [
          ...(this.#isCited ? [...this.#stop(), this.#start({ type: "text", text: "" })] : []),
          this.#delta({ type: "text_delta", text }),
        ];
      case "thinking":
        this.#thought.push(text);
        return this.#options.display === "shown" ? [this.#delta({ type: "thinking_delta", thinking: text })] : [];
      case "tool_use":
      case "mcp_tool_use":
        return [this.#json(text)];
      case "server_tool_use":
        return [this.#json(JSON.stringify(text).slice(1, -1))];
      default:
        if (this.#pendingCall !== undefined) this.#pendingCall.input += text;
        return [];
    }
  }

  #stop(): MessageEvent[] {
    const open = this.#open;
    this.#open = undefined;
    if (open === undefined) return [];
    const stop: MessageEvent = { type: "content_block_stop", index: this.#index };
    if (open === "server_tool_use") return [this.#json('"}'), stop];
    if (open !== "thinking") return [stop];
    const signature = this.#options.seal.encrypt(this.#thought.splice(0).join(""));
    return [this.#delta({ type: "signature_delta", signature }), stop];
  }

  #call(callee: Callee): MessageEvent[] {
    const { name } = callee;
    if (callee.kind !== "builtin")
      return [this.#start({ type: "tool_use", id: newId("toolu"), name, input: {}, caller: { type: "direct" } })];
    const { use, inputAtEnd, textProperty } = findBlockForm(callee);
    this.#pendingCall = { callee, use: use(callee), input: "" };
    if (inputAtEnd !== undefined) return [];
    return [this.#start(this.#pendingCall.use), ...(textProperty ? [this.#json(`{"${textProperty}":"`)] : [])];
  }

  #result(outcome: ToolResult | SkipReason, made?: readonly OutputFile[]): MessageEvent[] {
    if (this.#pendingCall === undefined) return [];
    const call = { ...this.#pendingCall, outcome, made, seal: this.#options.seal, now: this.#options.now() };
    this.#pendingCall = undefined;
    const { inputAtEnd, result } = findBlockForm(call.callee);
    const block = { ...result(call), ...(typeof outcome !== "string" && outcome.stateLost && { state_lost: true }) };
    return [...(inputAtEnd ? this.#wholeBlock(call.use, inputAtEnd(call)) : []), ...this.#wholeBlock(block)];
  }

  #wholeBlock(block: Block, input?: object): MessageEvent[] {
    const events = [this.#start(block), ...(input === undefined ? [] : [this.#json(JSON.stringify(input))])];
    this.#open = undefined;
    return [...events, { type: "content_block_stop", index: this.#index }];
  }

  #compaction(turns: readonly KeptTurn[]): MessageEvent[] {
    const block = toCompactionBlock(this.#options.seal, turns, this.#options.carried);
    const { content, encrypted_content } = block;
    return [
      this.#start({ ...block, content: null, encrypted_content: null }),
      this.#delta({ type: "compaction_delta", content, encrypted_content }),
      ...this.#stop(),
    ];
  }

  #container(): { id: string; expires_at: string } {
    const { id, idleSeconds } = this.#options.container;
    return { id, expires_at: new Date(this.#options.now().getTime() + idleSeconds * 1000).toISOString() };
  }

  #end(result: RunResult): MessageEvent[] {
    const failure = findFailure(result.end);
    const last: MessageEvent = failure === undefined ? { type: "message_stop" } : anthropicError(failure);
    if (!this.#hasStarted) return [last];
    const { model, appliedEdits } = this.#options;
    return [
      ...this.#result(failure ? "unavailable" : "too_many_requests"),
      {
        type: "message_delta",
        delta: { ...toStopFields(result.end), ...(this.#hasUsedContainer && { container: this.#container() }) },
        usage: toMessageUsage(result, model),
        context_management: appliedEdits ? { applied_edits: appliedEdits } : null,
        truncated: toWireCuts(result),
        round_details: result.rounds.map(toRoundDetail),
        cache_rule: result.cacheRule,
        receipt: result.receipt ?? null,
        ...endingFields(result.end),
      },
      last,
    ];
  }
}
