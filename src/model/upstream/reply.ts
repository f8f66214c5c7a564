import type { Channel } from "../../../harmony/message.ts";
import { unwrapInput } from "../as-functions.ts";
import { type Callee, needsApproval, type Turn, toRecipient } from "../conversation.ts";
import type { ScoredEvent, ScoredText } from "../logprobs.ts";
import type { RejectedCall } from "../transcript.ts";
import { addCallPiece, CallDraft } from "./call-draft.ts";
import type { OriginalCall } from "./call-memory.ts";
import type { UpstreamChunk } from "./chunks.ts";
import type { ChatMapping } from "./offer.ts";
import { type Rejection, readRejectedCall } from "./rejections.ts";
import { MessageFields } from "./returned-fields.ts";

const opening = (channel: Channel, recipient?: string): ScoredEvent => ({
  type: "messageStart",
  header: { author: "assistant", channel, recipient },
});

export interface ReplyOptions {
  readonly showsReasoning: boolean;
  /** A call is required, so text is held until it is known to be no answer. */
  readonly mustCall: boolean;
}

/** Turns one round's chunks into the events that a token parser gives: messages and calls that do not overlap. */
export class UpstreamReply {
  reasoning: string = "";
  content: string = "";
  /** Set if the provider has refused the output. */
  rejection: Rejection | undefined;
  readonly #mapping: ChatMapping;
  readonly #options: ReplyOptions;
  readonly #fields: MessageFields = new MessageFields();
  #drafts: CallDraft[] = [];
  readonly #faults: Map<CallDraft, string> = new Map();
  #open: Channel | "call" | undefined;
  /** Content that is not shown yet: white space that may be all there is, or what came in the middle of a call. */
  #held: ScoredText[] = [];

  constructor(mapping: ChatMapping, options: ReplyOptions) {
    this.#mapping = mapping;
    this.#options = options;
  }

  /** The output that is neither reasoning nor content. */
  get otherTexts(): string[] {
    const quoted = this.#drafts.length > 0 || this.content !== "" ? [] : [this.rejection?.output ?? ""];
    return [...quoted, ...this.#drafts.map((call) => call.arguments)];
  }

  get hasCall(): boolean {
    return this.#drafts.length > 0;
  }

  /** Where the upstream's last text went. A call is on commentary, as in Harmony. */
  get openChannel(): Channel | undefined {
    return this.hasCall || this.#open === "call" ? "commentary" : this.#open;
  }

  get rejectedCalls(): RejectedCall[] {
    if (this.rejection === undefined)
      return [...this.#faults].map(([call, fault]) => ({
        recipient: this.#findRecipient(call),
        fault,
        repair: "invalid_arguments",
      }));
    const [call] = this.#drafts;
    const fault = `your output was refused: ${this.rejection.reason} Try again.`;
    return [{ recipient: call ? this.#findRecipient(call) : "", fault, repair: "rejected_output" }];
  }

  /** In the order of `listTurns`. */
  get originalCalls(): OriginalCall[] {
    const messageFields = this.#fields.gathered;
    return this.#calls.map((call) => ({
      id: call.id,
      position: this.#drafts.indexOf(call),
      callFields: call.returnedFields,
      messageFields,
    }));
  }

  push({ reasoning, content, logprobs, calls, returnedFields, rejection }: UpstreamChunk): ScoredEvent[] {
    this.reasoning += reasoning;
    this.content += content;
    this.#fields.add(returnedFields);
    const events: ScoredEvent[] = [];
    if (content !== "") this.#held.push({ type: "text", delta: content, ...(logprobs && { logprobs }) });
    for (const piece of calls) addCallPiece(this.#drafts, piece);
    if (rejection !== undefined) this.reject(rejection);
    if (this.#open !== "call") {
      if (reasoning !== "" && this.#options.showsReasoning)
        events.push(...this.#enter("analysis"), { type: "text", delta: reasoning });
      const isVisible = this.#open === "final" || content.trim() !== "";
      if (this.#options.mustCall ? this.hasCall : isVisible) events.push(...this.#release());
    }
    // Only the client's functions are shown as they come. Other input has to be taken out of its JSON first.
    const [first] = this.#drafts;
    if (!first?.name || this.rejection !== undefined) return events;
    if (this.#open !== "call" && this.#findCallee(first)?.kind !== "function") return events;
    const delta = first.takeUnshown();
    if (delta !== "" && this.#open !== "call") events.push(...this.#openCall(first));
    return delta === "" ? events : [...events, { type: "text", delta }];
  }

  /** A call that the client has begun to receive cannot be taken back, and ends as incomplete. */
  reject(rejection: Rejection): void {
    this.rejection = rejection;
    if (this.#open === "call") return;
    this.#held = [];
    const meant = readRejectedCall(rejection);
    if (meant === undefined) {
      this.#drafts = this.#drafts.slice(-1);
      return;
    }
    const call = new CallDraft(0);
    call.add({ function: meant });
    this.#drafts = [call];
  }

  /** `findFault` says what is wrong with a call's input. Such a call is not passed on. */
  async checkCalls(
    findFault: (callee: Callee | undefined, input: string) => Promise<string | undefined>,
  ): Promise<void> {
    for (const call of this.rejection === undefined ? this.#calls : []) {
      const fault = await findFault(this.#findCallee(call), this.#readInput(call));
      if (fault !== undefined) this.#faults.set(call, fault);
    }
  }

  end(complete: boolean): ScoredEvent[] {
    const [first] = this.#drafts;
    const events: ScoredEvent[] = [];
    if (this.#open === "call" && first !== undefined) {
      const isWhole = complete && this.rejection === undefined;
      const delta = isWhole ? first.arguments.slice(first.shown.length) : "";
      events.push(...(delta === "" ? [] : [{ type: "text", delta } as const]), ...this.#close(isWhole));
    }
    events.push(...this.#release(!this.hasCall));
    const passed = complete && this.rejection === undefined ? this.#calls : [];
    for (const call of passed.filter((it) => it.shown === "" && !this.#faults.has(it)))
      events.push(...this.#openCall(call), { type: "text", delta: this.#readInput(call) });
    return [...events, ...this.#close(complete)];
  }

  /** The round's turns for the next request. `results` are the replies to its calls, and without any it has no calls. */
  listTurns(results: readonly string[]): Turn[] {
    const said = (channel: Channel, text: string): Turn[] =>
      text.trim() ? [{ kind: "assistant", channel, text }] : [];
    // A user's message comes next, and servers drop the reasoning before one, so it is sent as visible text.
    if (!this.hasCall || results.length === 0)
      return [
        ...said("commentary", this.reasoning),
        ...said("commentary", this.content || this.rejection?.output || ""),
      ];
    const exchanges = this.#calls.flatMap((call, index): Turn[] => {
      const callee = this.#findCallee(call) ?? { kind: "function", name: call.name };
      return [
        { kind: "call", callee, text: this.#readInput(call) },
        { kind: "result", callee, text: results[index] ?? "" },
      ];
    });
    return [...said("analysis", this.reasoning), ...said("commentary", this.content), ...exchanges];
  }

  /** In the order that the agent needs: the client's calls, then the server's, then those that get no events. */
  get #calls(): CallDraft[] {
    const rank = (call: CallDraft): number => {
      const callee = this.#findCallee(call);
      return this.#faults.has(call) ? 2 : Number(callee?.kind === "builtin" && !needsApproval(callee));
    };
    const distinct = this.#drafts.filter((call, at, all) => !all.slice(0, at).some((other) => call.repeats(other)));
    return distinct.sort((a, b) => rank(a) - rank(b));
  }

  #findCallee({ name }: CallDraft): Callee | undefined {
    return this.#mapping.calleeOf(name);
  }

  #findRecipient(call: CallDraft): string {
    const callee = this.#findCallee(call);
    return callee ? toRecipient(callee) : `functions.${call.name.replace(/^functions\./, "")}`;
  }

  #readInput(call: CallDraft): string {
    return unwrapInput(this.#findCallee(call), call.arguments);
  }

  /** White space alone does not open a message, unless it is the whole reply. */
  #release(isWholeReply: boolean = false): ScoredEvent[] {
    const isWorthShowing =
      isWholeReply || this.#open === "final" || this.#held.some(({ delta }) => delta.trim() !== "");
    return this.#held.length > 0 && isWorthShowing ? [...this.#enter("final"), ...this.#held.splice(0)] : [];
  }

  #close(complete: boolean): ScoredEvent[] {
    const open = this.#open;
    this.#open = undefined;
    return open === undefined ? [] : [{ type: "messageEnd", complete }];
  }

  #enter(channel: Channel): ScoredEvent[] {
    if (this.#open === channel) return [];
    const closing = this.#close(true);
    this.#open = channel;
    return [...closing, opening(channel)];
  }

  #openCall(call: CallDraft): ScoredEvent[] {
    const closing = this.#close(true);
    this.#open = "call";
    return [...closing, opening("commentary", this.#findRecipient(call))];
  }
}
