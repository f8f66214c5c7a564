import type { Limit, RunEnd, RunEvent, RunResult } from "../../agent/events.ts";
import type { Callee } from "../../model/conversation.ts";
import { anthropicError } from "../http-errors.ts";
import { newId } from "../ids.ts";
import { incompleteOf, troubleOf } from "../runs.ts";
import type { Seal } from "../seal.ts";
import { detailOf } from "../usage.ts";
import { countsOf, totalsOf } from "./usage.ts";
import type { Block, BlockDelta, Ending, ExecutionResult, MessageEvent } from "./wire.ts";

/** `omitted`: a thinking block has its text only under seal, as its signature. */
export type ThinkingDisplay = "shown" | "omitted" | "none";

const LIMIT_REASONS: Readonly<Record<Limit, string>> = {
  outputTokens: "max_tokens",
  context: "model_context_window_exceeded",
  rounds: "pause_turn",
  toolCalls: "pause_turn",
  budget: "max_tokens",
  rate: "pause_turn",
};

function endingOf(end: RunEnd): Ending {
  if (end.reason === "answered")
    return { stop_reason: end.stopSequence ? "stop_sequence" : "end_turn", stop_sequence: end.stopSequence ?? null };
  const stop_reason =
    end.reason === "limit" ? LIMIT_REASONS[end.limit] : end.reason === "clientTool" ? "tool_use" : null;
  return { stop_reason, stop_sequence: null };
}

const callBlock = ({ kind, name }: Callee): Block =>
  kind === "builtin"
    ? { type: "server_tool_use", id: newId("srvtoolu"), name: "code_execution", input: {}, caller: { type: "direct" } }
    : { type: "tool_use", id: newId("toolu"), name, input: {}, caller: { type: "direct" } };

/** Run events as Messages events. It counts nothing. */
export class MessageEncoder {
  readonly #envelope: { readonly id: string; readonly model: string };
  readonly #display: ThinkingDisplay;
  readonly #seal: Seal;
  #hasStarted: boolean = false;
  #index: number = -1;
  #open: Block["type"] | undefined;
  #thought: string[] = [];
  /** The id of a server tool's use that has no result yet. */
  #unanswered: string | undefined;

  constructor(envelope: { id: string; model: string }, display: ThinkingDisplay, seal: Seal) {
    this.#envelope = envelope;
    this.#display = display;
    this.#seal = seal;
  }

  encode(event: RunEvent): MessageEvent[] {
    switch (event.type) {
      case "promptAdmitted": {
        if (this.#hasStarted) return [];
        this.#hasStarted = true;
        const usage = countsOf(event.inputTokens, event.cachedTokens, 0);
        const message = {
          ...this.#envelope,
          type: "message",
          role: "assistant",
          stop_reason: null,
          stop_sequence: null,
        } as const;
        return [{ type: "message_start", message: { ...message, content: [], usage } }];
      }
      case "messageStart":
        if (event.channel !== "analysis") return [this.#start({ type: "text", text: "" })];
        return this.#display === "none" ? [] : [this.#start({ type: "thinking", thinking: "", signature: "" })];
      case "callStart": {
        const block = callBlock(event.callee);
        if (block.type !== "server_tool_use") return [this.#start(block)];
        this.#unanswered = block.id;
        return [this.#start(block), this.#json('{"code":"')];
      }
      case "text":
        return this.#text(event.delta);
      case "messageEnd":
      case "callEnd":
        return this.#stop();
      case "toolResult": {
        const { output, failed } = event.result;
        const [stdout, stderr] = failed ? ["", output] : [output, ""];
        return this.#result({
          type: "code_execution_result",
          stdout,
          stderr,
          return_code: failed ? 1 : 0,
          content: [],
        });
      }
      case "runEnd":
        return this.#end(event.result);
      default:
        return [];
    }
  }

  #start(content_block: Block): MessageEvent {
    this.#index += 1;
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
        return [this.#delta({ type: "text_delta", text })];
      case "thinking":
        this.#thought.push(text);
        return this.#display === "shown" ? [this.#delta({ type: "thinking_delta", thinking: text })] : [];
      case "tool_use":
        return [this.#json(text)];
      case "server_tool_use":
        return [this.#json(JSON.stringify(text).slice(1, -1))];
      default:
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
    return [
      this.#delta({ type: "signature_delta", signature: this.#seal.close(this.#thought.splice(0).join("")) }),
      stop,
    ];
  }

  #result(content: ExecutionResult): MessageEvent[] {
    const tool_use_id = this.#unanswered;
    this.#unanswered = undefined;
    return tool_use_id === undefined
      ? []
      : [this.#start({ type: "code_execution_tool_result", tool_use_id, content }), ...this.#stop()];
  }

  /** A call that was never run gets an error for a result, so that the message can be sent back as it is. */
  #end(result: RunResult): MessageEvent[] {
    const trouble = troubleOf(result.end);
    const last: MessageEvent = trouble === undefined ? { type: "message_stop" } : anthropicError(trouble);
    if (!this.#hasStarted) return [last];
    return [
      ...this.#result({
        type: "code_execution_tool_result_error",
        error_code: trouble ? "unavailable" : "too_many_requests",
      }),
      {
        type: "message_delta",
        delta: endingOf(result.end),
        usage: totalsOf(result, this.#envelope.model),
        round_details: result.rounds.map(detailOf),
        cache_rule: result.cacheRule,
        ...incompleteOf(result.end),
      },
      last,
    ];
  }
}
