import type { ToolFunction } from "../../../tools/tool.ts";
import type { RunResult } from "../../agent/events.ts";
import { toRecipient } from "../../model/conversation.ts";
import type { EventWithFiles, OutputFile } from "../files/output-files.ts";
import { renderCitation } from "../run/citation-text.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { endingFields } from "../run/endings.ts";
import { SSE_DONE, SSE_KEEP_ALIVE, type StreamSyntax, toSseEvent } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { toWireLogprobs } from "../run/logprobs.ts";
import { toRoundDetail, toWireCuts, toWireUsage } from "../run/usage.ts";
import type { CarriedState } from "./input/carried-state.ts";
import { ID_PREFIXES, type StoredItem } from "./input.ts";
import {
  annotate,
  callItem,
  type DraftItem,
  deltaEvents,
  fileCitations,
  finishedItem,
  listingItem,
  messageItem,
  openingEvents,
  textDoneEvents,
} from "./items.ts";
import { type ReasoningView, toWireReasoning } from "./reasoning-view.ts";
import { findCallForm, isServerCall, type McpCallItem, SERVER_TOOLS } from "./server-tools.ts";
import type { CallWriter } from "./tools/client-calls.ts";
import type { EventBody, ItemStatus, ModelResponse, OutputItem, ResponseEvent, ServerCall } from "./wire.ts";

export const RESPONSES_SYNTAX: StreamSyntax<ResponseEvent> = {
  textOf: toSseEvent,
  keepAlive: SSE_KEEP_ALIVE,
  endMarker: SSE_DONE,
};

export interface CallContext {
  readonly containerId: string;
  /** The tools of each MCP server that no earlier item has listed. */
  readonly listings: readonly (readonly [string, readonly ToolFunction[]])[];
  readonly loadingItems: readonly OutputItem[];
  /** For the client's tools whose calls have items of their own, by recipient. */
  readonly writers: ReadonlyMap<string, CallWriter>;
  /** The id of the approval request whose call runs first. */
  readonly approvedId: string | undefined;
  /** The approved call, if an earlier request already ran it. */
  readonly repeated?: McpCallItem;
  /** Only on request, since OpenAI's SDK throws on an event that it does not know. */
  readonly reportsProgress: boolean;
  readonly carried: CarriedState;
}

interface HeldCall {
  readonly write: CallWriter;
  input: string;
}

/** Encodes run events as Responses events. */
export class ResponseEncoder {
  /** The output as it is stored, for the model to read in a follow-up. */
  readonly storedItems: StoredItem[] = [];
  readonly #initial: ModelResponse;
  readonly #view: ReasoningView;
  readonly #now: () => Date;
  readonly #calls: CallContext;
  /** Output files by name. A later file replaces an earlier one. */
  readonly #outputFiles: Map<string, OutputFile> = new Map();
  readonly #output: OutputItem[] = [];
  #approvedId: string | undefined;
  #draft: DraftItem | undefined;
  /** A call whose items can be made only from its whole input. */
  #held: HeldCall | undefined;
  #sequence: number = 0;

  constructor(initial: ModelResponse, view: ReasoningView, calls: CallContext, now: () => Date) {
    this.#initial = initial;
    this.#view = view;
    this.#calls = calls;
    this.#approvedId = calls.approvedId;
    this.#now = now;
  }

  encode(event: EventWithFiles): ResponseEvent[] {
    return this.#encodeBodies(event).map((body) => Object.assign(body, { sequence_number: this.#sequence++ }));
  }

  #encodeBodies(event: EventWithFiles): EventBody[] {
    switch (event.type) {
      case "runStart":
        if (event.unenforced?.length) this.#initial.unenforced_keywords = event.unenforced;
        return [
          ...(["response.created", "response.in_progress"] as const).map((type) => ({ type, response: this.#initial })),
          ...this.#calls.listings.flatMap((listing) => [
            ...this.#open(listingItem(...listing)),
            ...this.#endText(true),
          ]),
          ...this.#addWhole(this.#calls.loadingItems),
          ...(this.#calls.repeated ? this.#repeat(this.#calls.repeated) : []),
        ];
      case "runEnd":
        return [...this.#close("incomplete"), this.#terminal(event.result)];
      case "roundStart":
        return this.#close("incomplete");
      case "promptProgress":
        if (!this.#calls.reportsProgress) return [];
        return [{ type: "runtime.prompt_progress", done_tokens: event.doneTokens, total_tokens: event.totalTokens }];
      case "compacted": {
        const id = newId(ID_PREFIXES.compaction);
        const fields = this.#calls.carried.toItemFields([...event.turns]);
        return this.#addWhole([{ type: "compaction", id, status: "in_progress", ...fields }]);
      }
      case "messageStart":
        return this.#open(messageItem(event.channel));
      case "callStart": {
        const { callee } = event;
        const write = this.#calls.writers.get(toRecipient(callee));
        this.#held = write && { write, input: "" };
        if (write !== undefined) return [];
        if (callee.kind !== "builtin") return this.#open(callItem(callee));
        const item = findCallForm(callee).open(callee, this.#calls.containerId, this.#approvedId);
        this.#approvedId = undefined;
        return this.#open(item);
      }
      default:
        if (this.#held !== undefined) return this.#addToHeld(this.#held, event);
        return this.#draft === undefined ? [] : this.#addTo(this.#draft, event);
    }
  }

  #addToHeld(held: HeldCall, event: EventWithFiles): EventBody[] {
    if (event.type === "text") held.input += event.delta;
    if (event.type !== "callEnd") return [];
    this.#held = undefined;
    return event.complete ? this.#addWhole(held.write(held.input)) : [];
  }

  #addWhole(items: readonly OutputItem[]): EventBody[] {
    return items.flatMap((item): EventBody[] => [
      { type: "response.output_item.added", output_index: this.#output.length, item },
      this.#addToOutput({ ...item, status: "completed" }),
    ]);
  }

  #open(item: OutputItem): EventBody[] {
    const at = { item_id: item.id, output_index: this.#output.length };
    this.#draft = { item, at, mode: this.#view.mode, texts: [], logprobs: [], annotations: [] };
    return openingEvents(this.#draft);
  }

  #addTo(draft: DraftItem, event: EventWithFiles): EventBody[] {
    const { item, at } = draft;
    switch (event.type) {
      case "text": {
        const logprobs = item.type === "message" ? toWireLogprobs(event) : [];
        draft.texts.push(event.delta);
        for (const logprob of logprobs) draft.logprobs.push(logprob);
        return deltaEvents(draft, event.delta, logprobs);
      }
      case "citation": {
        const { text: delta, citation } = renderCitation(event.source, draft.texts.join(""));
        const said = this.#addTo(draft, { type: "text", delta, logprobs: event.logprobs });
        return [...said, annotate(draft, { type: "url_citation", ...citation })];
      }
      case "messageEnd":
      case "callEnd":
        return this.#endText(event.complete);
      case "toolStart": {
        const type = isServerCall(item) ? SERVER_TOOLS[item.type].runningEvent : undefined;
        return type === undefined ? [] : [{ type, ...at } as EventBody];
      }
      case "toolResult": {
        if (!isServerCall(item)) return [];
        const { result, made } = event;
        const form = SERVER_TOOLS[item.type];
        const effects = { ...(made && { files: [...made] }), ...(result.stateLost && { state_lost: true as const }) };
        for (const file of made ?? []) this.#outputFiles.set(file.filename, file);
        const ending = this.#finishCall(draft, { ...form.withResult(item, result), ...effects });
        return [...ending, ...this.#addWhole(form.resultItem ? [form.resultItem(item, result)] : [])];
      }
      default:
        return [];
    }
  }

  #repeat(call: McpCallItem): EventBody[] {
    const opening = this.#open({ ...call, status: "in_progress", arguments: "", output: null, error: null });
    const draft = this.#draft as DraftItem;
    const written = this.#addTo(draft, { type: "text", delta: call.arguments });
    return [...opening, ...written, ...textDoneEvents(draft), ...this.#finishCall(draft, call)];
  }

  #finishCall(draft: DraftItem, item: ServerCall): EventBody[] {
    this.#draft = { ...draft, item };
    const { type, status } = item;
    const ending = type === "mcp_call" && status === "failed" ? "mcp_call.failed" : (`${type}.completed` as const);
    const event = { type: `response.${ending}`, ...draft.at } as EventBody;
    return [
      ...(status === "incomplete" || SERVER_TOOLS[type].hasNoStatusEvents ? [] : [event]),
      ...this.#close(status),
    ];
  }

  #endText(isComplete: boolean): EventBody[] {
    const draft = this.#draft as DraftItem;
    const mentions =
      draft.item.type === "message"
        ? fileCitations(draft.texts.join(""), this.#outputFiles, this.#calls.containerId)
        : [];
    return [
      ...mentions.map((annotation) => annotate(draft, annotation)),
      ...textDoneEvents(draft),
      ...(isComplete && isServerCall(draft.item) ? [] : this.#close(isComplete ? "completed" : "incomplete")),
    ];
  }

  #close(status: ItemStatus): EventBody[] {
    if (this.#draft === undefined) return [];
    const whole: OutputItem = { ...finishedItem(this.#draft), status };
    this.#draft = undefined;
    return [this.#addToOutput(whole)];
  }

  #addToOutput(whole: OutputItem): EventBody {
    const item = whole.type === "reasoning" ? toWireReasoning(whole, this.#view) : whole;
    this.storedItems.push(whole);
    return { type: "response.output_item.done", output_index: this.#output.push(item) - 1, item };
  }

  #terminal(result: RunResult): EventBody {
    const { end } = result;
    const response = {
      ...this.#initial,
      ...endingFields(end),
      output: this.#output,
      usage: toWireUsage(result),
      round_details: result.rounds.map(toRoundDetail),
      truncated: toWireCuts(result),
      receipt: result.receipt ?? null,
    };
    switch (end.reason) {
      case "failed": {
        const error = { code: end.problem.code, message: end.problem.problem };
        return { type: "response.failed", response: { ...response, status: "failed", error } };
      }
      case "limit":
        return { type: "response.incomplete", response: { ...response, status: "incomplete" } };
      // The API has no event for a cancelled response, and clients throw on one they do not know.
      case "cancelled": {
        // Clients that ignore the status treat a response without a reason as complete.
        const incomplete_details = { reason: "cancelled" };
        return { type: "response.incomplete", response: { ...response, status: "cancelled", incomplete_details } };
      }
      default: {
        const completed_at = unixSeconds(this.#now());
        return { type: "response.completed", response: { ...response, status: "completed", completed_at } };
      }
    }
  }
}
