import type { Channel } from "../../../harmony/message.ts";
import { unwrapInput } from "../as-functions.ts";
import { type Callee, type Turn, toRecipient } from "../conversation.ts";
import type { ScoredEvent, ScoredText } from "../logprobs.ts";
import type { ToolCallChunk, UpstreamChunk } from "./chunks.ts";
import type { ChatMapping } from "./offer.ts";

interface PartialCall extends Pick<ToolCallChunk, "index" | "id"> {
  name: string;
  arguments: string;
}

const opening = (channel: Channel, recipient?: string): ScoredEvent => ({
  type: "messageStart",
  header: { author: "assistant", channel, recipient },
});

/** Turns one round's chunks into the events that a token parser gives: messages that do not overlap, and one call. */
export class UpstreamReply {
  reasoning: string = "";
  content: string = "";
  readonly #calls: PartialCall[] = [];
  readonly #mapping: ChatMapping;
  #open: Channel | "call" | undefined;
  /** Content that is not shown yet: white space that may be all there is, or what came in the middle of the call. */
  #held: ScoredText[] = [];
  #shownArguments: number = 0;

  constructor(offer: ChatMapping) {
    this.#mapping = offer;
  }

  /** The arguments of every call, including those that are not passed on. */
  get arguments(): string[] {
    return this.#calls.map((call) => call.arguments || "{}");
  }

  /** Where the upstream's last text went. A call is on commentary, as in Harmony. */
  get openChannel(): Channel | undefined {
    return this.#calls.length > 0 || this.#open === "call" ? "commentary" : this.#open;
  }

  push({ reasoning, content, logprobs, calls }: UpstreamChunk, showsReasoning: boolean): ScoredEvent[] {
    this.reasoning += reasoning;
    this.content += content;
    const events: ScoredEvent[] = [];
    if (content !== "") this.#held.push({ type: "text", delta: content, ...(logprobs && { logprobs }) });
    if (this.#open !== "call") {
      if (reasoning !== "" && showsReasoning)
        events.push(...this.#enter("analysis"), { type: "text", delta: reasoning });
      if (this.#open === "final" || content.trim() !== "") events.push(...this.#release());
    }
    for (const delta of calls) this.#add(delta);
    // Only the client's functions are shown as they come. Other input has to be taken out of its JSON first.
    const [call] = this.#calls;
    if (call?.name && call.arguments.length > this.#shownArguments) {
      if (this.#open === "call" || this.#findCallee(call)?.kind === "function") {
        events.push(...this.#enter("call"), { type: "text", delta: call.arguments.slice(this.#shownArguments) });
        this.#shownArguments = call.arguments.length;
      }
    }
    return events;
  }

  end(complete: boolean): ScoredEvent[] {
    const [call, ...others] = this.#calls;
    const events = this.#open === "call" ? this.#close(complete) : [];
    if (call === undefined || this.#held.some(({ delta }) => delta.trim() !== "")) events.push(...this.#release());
    if (complete && call !== undefined && this.#shownArguments === 0)
      events.push(...this.#enter("call"), { type: "text", delta: this.#readInput(call) });
    events.push(...this.#close(complete));
    return others.length > 0 ? [{ type: "repair", damage: "extra_call" }, ...events] : events;
  }

  /** The round's turns for the next request, with `result` as the reply to its call. */
  turnsWith(result: string | undefined): Turn[] {
    const said = (channel: Channel, text: string): Turn[] =>
      text.trim() ? [{ kind: "assistant", channel, text }] : [];
    const [call] = this.#calls;
    // A user's message comes next, and servers drop the reasoning before one, so it is sent as visible text.
    if (call === undefined || result === undefined)
      return [...said("commentary", this.reasoning), ...said("commentary", this.content)];
    const turns = [...said("analysis", this.reasoning), ...said("commentary", this.content)];
    const callee = this.#findCallee(call) ?? { kind: "function", name: call.name };
    return [...turns, { kind: "call", callee, text: this.#readInput(call) }, { kind: "result", callee, text: result }];
  }

  /** Some servers give no index, or the same one to every call. A new call then has a name and another id. */
  #add({ index, id, function: given }: ToolCallChunk): void {
    let call = this.#calls.findLast((each) => typeof index !== "number" || each.index === index);
    if (call === undefined || (id && call.id && id !== call.id && given?.name)) {
      call = { index, id, name: "", arguments: "" };
      this.#calls.push(call);
    }
    // A server that parses Harmony badly leaves the rest of the header in the name.
    call.name = given?.name?.replace(/<\|.*/s, "").trim() || call.name;
    call.arguments += given?.arguments ?? "";
  }

  #findCallee({ name }: PartialCall): Callee | undefined {
    return this.#mapping.calleeOf(name);
  }

  #readInput(call: PartialCall): string {
    return unwrapInput(this.#findCallee(call), call.arguments || "{}");
  }

  #release(): ScoredEvent[] {
    return this.#held.length === 0 ? [] : [...this.#enter("final"), ...this.#held.splice(0)];
  }

  #close(complete: boolean): ScoredEvent[] {
    const open = this.#open;
    this.#open = undefined;
    return open === undefined ? [] : [{ type: "messageEnd", complete }];
  }

  #enter(next: Channel | "call"): ScoredEvent[] {
    if (this.#open === next) return [];
    const closing = this.#close(true);
    this.#open = next;
    if (next !== "call") return [...closing, opening(next)];
    const call = this.#calls[0] as PartialCall;
    const callee = this.#findCallee(call);
    return [...closing, opening("commentary", callee ? toRecipient(callee) : `functions.${call.name}`)];
  }
}
