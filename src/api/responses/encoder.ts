import type { RunEvent, RunResult } from "../../agent/events.ts";
import { newId } from "../ids.ts";
import { logprobsOf } from "../logprobs.ts";
import { incompleteOf } from "../runs.ts";
import { detailOf, usageOf } from "../usage.ts";
import type { StoredItem } from "./input.ts";
import {
  callItem,
  type Draft,
  deltaEvents,
  finishedItem,
  messageItem,
  openingEvents,
  textDoneEvents,
} from "./items.ts";
import { type ReasoningView, shownReasoning } from "./reasoning-view.ts";
import type { EventBody, ItemStatus, ModelResponse, OutputItem, ResponseEvent } from "./wire.ts";

/** Run events as Responses events. It counts nothing. */
export class ResponseEncoder {
  /** The output as it is stored, for the model to read in a follow-up. */
  readonly kept: StoredItem[] = [];
  readonly #initial: ModelResponse;
  readonly #view: ReasoningView;
  readonly #nowSeconds: () => number;
  readonly #containerId: string = newId("cntr");
  readonly #output: OutputItem[] = [];
  #draft: Draft | undefined;
  #sequence: number = 0;

  constructor(initial: ModelResponse, view: ReasoningView, nowSeconds: () => number) {
    this.#initial = initial;
    this.#view = view;
    this.#nowSeconds = nowSeconds;
  }

  encode(event: RunEvent): ResponseEvent[] {
    return this.#bodiesOf(event).map((body) => Object.assign(body, { sequence_number: this.#sequence++ }));
  }

  #bodiesOf(event: RunEvent): EventBody[] {
    if (event.type === "runStart") {
      return (["response.created", "response.in_progress"] as const).map((type) => ({ type, response: this.#initial }));
    }
    if (event.type === "runEnd") return [...this.#close("incomplete"), this.#terminal(event.result)];
    if (event.type === "messageStart" || event.type === "callStart") {
      const item = event.type === "callStart" ? callItem(event.callee, this.#containerId) : messageItem(event.channel);
      this.#draft = { item, index: this.#output.length, mode: this.#view.mode, texts: [], logprobs: [] };
      return openingEvents(this.#draft);
    }

    const draft = this.#draft;
    if (draft === undefined) return [];
    const { item, index: output_index } = draft;
    switch (event.type) {
      case "text": {
        const logprobs = item.type === "message" ? logprobsOf(event) : [];
        draft.texts.push(event.delta);
        for (const logprob of logprobs) draft.logprobs.push(logprob);
        return deltaEvents(draft, event.delta, logprobs);
      }
      case "messageEnd":
      case "callEnd": {
        const awaitsResult = item.type === "code_interpreter_call" && event.complete;
        return [
          ...textDoneEvents(draft),
          ...(awaitsResult ? [] : this.#close(event.complete ? "completed" : "incomplete")),
        ];
      }
      case "toolStart":
        return [{ type: "response.code_interpreter_call.interpreting", item_id: item.id, output_index }];
      case "toolResult":
        if (item.type === "code_interpreter_call")
          this.#draft = { ...draft, item: { ...item, outputs: [{ type: "logs", logs: event.result.output }] } };
        return [
          { type: "response.code_interpreter_call.completed", item_id: item.id, output_index },
          ...this.#close("completed"),
        ];
      default:
        return [];
    }
  }

  #close(status: ItemStatus): EventBody[] {
    if (this.#draft === undefined) return [];
    const whole: OutputItem = { ...finishedItem(this.#draft), status };
    const item = whole.type === "reasoning" ? shownReasoning(whole, this.#view) : whole;
    this.#draft = undefined;
    this.kept.push(whole);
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
      case "limit":
        return { type: "response.incomplete", response: { ...response, status: "incomplete", ...incompleteOf(end) } };
      // The API has no event for a cancelled response, and clients throw on one they do not know.
      case "cancelled": {
        // Clients that do not read the status take an ending with no reason for a finished answer.
        const incomplete_details = { reason: "cancelled" };
        return { type: "response.incomplete", response: { ...response, status: "cancelled", incomplete_details } };
      }
      default:
        return {
          type: "response.completed",
          response: { ...response, status: "completed", completed_at: this.#nowSeconds() },
        };
    }
  }
}
