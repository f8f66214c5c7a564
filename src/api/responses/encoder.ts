import type { Limit, RunEvent, RunResult } from "../../agent/events.ts";
import { callItem, deltaEvent, messageItem, newId, openingEvents, textDoneEvents, withText } from "./items.ts";
import { detailOf, usageOf } from "./usage.ts";
import type { EventBody, ItemStatus, ModelResponse, OutputItem } from "./wire.ts";

const INCOMPLETE_REASONS: Readonly<Record<Limit, string>> = {
  outputTokens: "max_output_tokens",
  context: "context_length_exceeded",
  rounds: "max_rounds",
  toolCalls: "max_tool_calls",
};

/** Run events as Responses events. It counts nothing. */
export class ResponseEncoder {
  readonly #initial: ModelResponse;
  readonly #nowSeconds: () => number;
  readonly #containerId: string = newId("cntr");
  readonly #output: OutputItem[] = [];
  #open: OutputItem | undefined;
  #text: string = "";

  constructor(initial: ModelResponse, nowSeconds: () => number) {
    this.#initial = initial;
    this.#nowSeconds = nowSeconds;
  }

  encode(event: RunEvent): EventBody[] {
    const index = this.#output.length;
    if (event.type === "runStart") {
      return (["response.created", "response.in_progress"] as const).map((type) => ({ type, response: this.#initial }));
    }
    if (event.type === "runEnd") return [...this.#close("incomplete"), this.#terminal(event.result)];
    if (event.type === "messageStart" || event.type === "callStart") {
      this.#open = event.type === "callStart" ? callItem(event.callee, this.#containerId) : messageItem(event.channel);
      this.#text = "";
      return openingEvents(this.#open, index);
    }

    const item = this.#open;
    if (item === undefined) return [];
    const at = { item_id: item.id, output_index: index };
    switch (event.type) {
      case "text":
        this.#text += event.delta;
        return [deltaEvent(item, index, event.delta)];
      case "messageEnd":
      case "callEnd": {
        const awaitsResult = item.type === "code_interpreter_call" && event.complete;
        const closing = awaitsResult ? [] : this.#close(event.complete ? "completed" : "incomplete");
        return [...textDoneEvents(item, index, this.#text), ...closing];
      }
      case "toolStart":
        return [{ type: "response.code_interpreter_call.interpreting", ...at }];
      case "toolResult":
        if (item.type === "code_interpreter_call")
          this.#open = { ...item, outputs: [{ type: "logs", logs: event.result.output }] };
        return [{ type: "response.code_interpreter_call.completed", ...at }, ...this.#close("completed")];
      default:
        return [];
    }
  }

  #close(status: ItemStatus): EventBody[] {
    if (this.#open === undefined) return [];
    const item: OutputItem = { ...withText(this.#open, this.#text), status };
    this.#open = undefined;
    return [{ type: "response.output_item.done", output_index: this.#output.push(item) - 1, item }];
  }

  #terminal(result: RunResult): EventBody {
    const { end } = result;
    const response = {
      ...this.#initial,
      output: this.#output,
      usage: usageOf(result),
      round_details: result.rounds.map(detailOf),
    };
    switch (end.reason) {
      case "failed": {
        const error = { code: end.problem.code, message: end.problem.problem };
        return { type: "response.failed", response: { ...response, status: "failed", error } };
      }
      case "limit": {
        const incomplete_details = { reason: INCOMPLETE_REASONS[end.limit] };
        return { type: "response.incomplete", response: { ...response, status: "incomplete", incomplete_details } };
      }
      // The API has no event for a cancelled response, and clients throw on one they do not know.
      case "cancelled":
        return { type: "response.incomplete", response: { ...response, status: "cancelled" } };
      default:
        return {
          type: "response.completed",
          response: { ...response, status: "completed", completed_at: this.#nowSeconds() },
        };
    }
  }
}
