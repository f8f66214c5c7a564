import type { Compilable } from "kysely";
import type { RunEvent } from "../../agent/events.ts";
import { errorMessage } from "../../errors.ts";
import type { KeyScope } from "../run/scope.ts";
import { RunRecorder } from "../runs/recorder.ts";
import type { DecodedRequest } from "./decode.ts";
import type { CarriedState } from "./input/carried-state.ts";
import type { StoredItem } from "./input.ts";
import { LiveResponse } from "./live-response.ts";
import type { ResolvedInput } from "./resolve.ts";
import type { ModelResponse, ResponseEvent, TerminalEvent } from "./wire.ts";

/** Stores a response at its start and at its end, and publishes a background one's events to its followers. */
export class ResponseRecorder {
  readonly live: LiveResponse = new LiveResponse();
  readonly #scope: KeyScope;
  readonly #initial: ModelResponse;
  readonly #context: ResolvedInput;
  readonly #carried: CarriedState;
  readonly #output: readonly StoredItem[];
  /** The text of its rounds, if it is stored. */
  readonly #text: RunRecorder | undefined;
  #hasBegun: boolean = false;
  #releaseMemory: (() => void) | undefined;

  /** `output` grows as the run goes. */
  constructor(
    scope: KeyScope,
    initial: ModelResponse,
    { context, calls }: DecodedRequest,
    output: readonly StoredItem[],
  ) {
    this.#carried = calls.carried;
    this.#scope = scope;
    this.#initial = initial;
    this.#context = context;
    this.#output = output;
    this.#text = initial.store ? new RunRecorder(scope.log) : undefined;
  }

  record(event: RunEvent, events: ResponseEvent[]): ResponseEvent[] | Promise<ResponseEvent[]> {
    const { type } = event;
    const reading = this.#text?.add(event);
    if (reading !== undefined) return reading.then(() => this.#publish(events));
    if (type === "compacted") return this.#carried.storeInlineFiles().then(() => this.#publish(events));
    if (type === "runStart") return this.#begin(events);
    return type === "runEnd" && this.#hasBegun ? this.#end(events) : this.#publish(events);
  }

  async #begin(events: ResponseEvent[]): Promise<ResponseEvent[]> {
    const { responses, services } = this.#scope;
    if (this.#initial.store) {
      const { earlier, input, lineage, isEarlierUnstored } = this.#context;
      // A stored response cannot refer to one that is not, so it takes those items as its own input.
      await responses.begin(this.#initial, isEarlierUnstored ? [...earlier, ...input] : input, lineage.history);
      services.live.set(this.#initial.id, this.live);
    }
    // A background response outlives its request, and still holds that request's body and history.
    this.#releaseMemory = this.#scope.memory?.keep();
    this.#hasBegun = true;
    return this.#publish(events);
  }

  /** Stores the response before its terminal event is sent. If that fails, the response fails but keeps its usage. */
  async #end(events: ResponseEvent[]): Promise<ResponseEvent[]> {
    let terminal = events.pop() as TerminalEvent;
    this.#publish(events);
    try {
      await this.#storeResponse(terminal);
    } catch (cause) {
      const error = { code: "storage_failed", message: `The response could not be stored. ${errorMessage(cause)}` };
      this.#scope.log.error({ response: this.#initial.id }, error.message);
      terminal = { ...terminal, type: "response.failed", response: { ...terminal.response, status: "failed", error } };
    }
    await this.#settleApproval();
    this.#releaseMemory?.();
    this.#publish([terminal]);
    this.#scope.services.live.delete(this.#initial.id);
    this.live.end();
    return [...events, terminal];
  }

  async #storeResponse(terminal: TerminalEvent): Promise<void> {
    const { responses, conversations } = this.#scope;
    const { response } = terminal;
    // An exchange that was cancelled or failed stays out of its conversation, so that it can be tried again.
    const hasEndedWell = response.status === "completed" || response.status === "incomplete";
    const conversationId = this.#context.lineage.conversation?.id;
    const joins = hasEndedWell && conversationId !== undefined && (await conversations.find(conversationId));
    // A compaction would hide the items that the conversation has gained meanwhile, which it has not summarised.
    const hasGrown = joins && joins.end !== this.#context.lineage.conversation?.end;
    const items = [...this.#context.input, ...this.#output.filter(({ type }) => !hasGrown || type !== "compaction")];
    if (response.store) {
      const events = response.background ? [...this.live.events, terminal] : undefined;
      const also = async (): Promise<Compilable[]> => (joins ? conversations.stage(conversationId, items) : []);
      await responses.end(response, this.#output, events, also, this.#text?.list());
    } else if (joins) await conversations.append(conversationId, items);
  }

  /** If this cannot be written, the approval stays used. */
  async #settleApproval(): Promise<void> {
    const made = this.#output.find((item) => item.type === "mcp_call" && item.approval_request_id);
    await this.#context.claim?.settle(made).catch((error: unknown) => {
      this.#scope.log.warn(
        { response: this.#initial.id, reason: errorMessage(error) },
        "an approval's outcome was not stored",
      );
    });
  }

  #publish(events: ResponseEvent[]): ResponseEvent[] {
    if (this.#initial.background) this.live.publish(events);
    return events;
  }
}
