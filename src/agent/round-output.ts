import { type Channel, type Header, isJsonObject } from "../../harmony/message.ts";
import { findStandIn } from "../model/coding/stand-ins.ts";
import { type Callee, findCallee, needsApproval, type Toolbox, takesJson, toRecipient } from "../model/conversation.ts";
import type { ScoredEvent, ScoredText } from "../model/logprobs.ts";
import type { RejectedCall } from "../model/transcript.ts";
import { parseJson } from "../parse-json.ts";
import { CitationScanner, type FindSource } from "./citations.ts";
import type { Repair, RunEvent } from "./events.ts";
import { ReasoningLoopDetector } from "./repetition.ts";
import type { RunRequest } from "./request.ts";

export interface ModelCall {
  readonly recipient: string;
  /** Undefined when the recipient is no tool of this run. */
  readonly callee: Callee | undefined;
  readonly channel: Channel;
  input: string;
  /** What is wrong with the call, other than its recipient. */
  fault?: string;
  /** Its events have been given out. A server call that waits for an earlier one has none yet. */
  isShown?: boolean;
}

type CallRules = Pick<RunRequest, "needsObjectArguments" | "takesOneCall">;

function readObjectArguments(written: string): string | { readonly mistake: string } {
  const text = written.trim() || "{}";
  return isJsonObject(parseJson(text)) ? text : { mistake: "the arguments are not a valid JSON object" };
}

/** The client must execute or approve the call. */
export const isForClient = ({ callee }: ModelCall): boolean =>
  callee !== undefined && (callee.kind !== "builtin" || needsApproval(callee));

export const toCallEvents = (callee: Callee, input: string): RunEvent[] => [
  { type: "callStart", callee },
  { type: "text", delta: input },
  { type: "callEnd", complete: true },
];

/**
 * Turns one round's parser events into run events, and records whether the round ended in calls or an answer. A server
 * call's result must follow its events, so of several calls the client's come first, and one server call is shown.
 */
export class RoundOutput {
  readonly repairs: Repair[] = [];
  readonly calls: ModelCall[] = [];
  /** The model has written a final answer, or its last message was addressed to the user. */
  hasAnswered: boolean = false;
  /** The text of the round's analysis messages, without the code of a call. */
  reasoning: string = "";
  readonly #loops: ReasoningLoopDetector = new ReasoningLoopDetector();
  readonly #toolbox: Toolbox;
  readonly #rules: CallRules;
  readonly #citations: CitationScanner | undefined;
  #hasFinal: boolean = false;
  /** `messageStart` waits for the first text, so that an empty message emits no events. */
  #message: { readonly channel: Channel; isAnnounced: boolean } | undefined;

  /** `toolbox` has the tools that this round may call. Without a source lookup, citation markers stay as text. */
  constructor(toolbox: Toolbox, rules: CallRules, findSource: FindSource | undefined) {
    this.#citations = findSource && new CitationScanner(findSource);
    this.#toolbox = toolbox;
    this.#rules = rules;
  }

  get hasHandedOver(): boolean {
    return this.calls.some((call) => call.isShown && isForClient(call));
  }

  get isLooping(): boolean {
    return this.#loops.isLooping;
  }

  read(event: ScoredEvent): RunEvent[] {
    switch (event.type) {
      case "repair":
        this.repairs.push(event.damage);
        if (event.damage === "wrong_terminator") this.#noteUnaddressedCall();
        return [];
      case "messageStart":
        return this.#start(event.header);
      case "text":
        return this.#text(event);
      case "messageEnd": {
        const message = this.#message;
        this.#message = undefined;
        if (message !== undefined) return message.isAnnounced ? [...(this.#citations?.flush() ?? []), event] : [];
        return this.#endCall(event.complete);
      }
    }
  }

  /** Adds a call that had no events, since it was found invalid below the parser. */
  addRejected({ recipient, fault, repair }: RejectedCall): void {
    this.calls.push({ recipient, callee: undefined, channel: "commentary", input: "", fault });
    this.repairs.push(repair);
  }

  /** Such a call is not streamed, since its arguments must be validated or converted first. */
  #isReadWhole(callee: Callee): boolean {
    if ("convertInput" in callee) return true;
    return takesJson(callee) && (this.#rules.needsObjectArguments === true || callee.kind === "builtin");
  }

  /** Decides whether a valid call gets its events now. */
  #show(call: ModelCall): boolean {
    const shown = this.calls.filter(({ isShown }) => isShown);
    // A request can approve only one call.
    const isSecondApproval = call.callee?.kind === "builtin" && shown.some(({ callee }) => callee?.kind === "builtin");
    const isExtra = isForClient(call) && shown.length > 0 && (this.#rules.takesOneCall === true || isSecondApproval);
    if (isExtra) this.repairs.push("extra_call");
    call.isShown = !isExtra && shown.every(isForClient);
    return call.isShown;
  }

  #endCall(complete: boolean): RunEvent[] {
    const call = this.calls.at(-1);
    if (call?.isShown) return [{ type: "callEnd", complete }];
    if (call?.callee === undefined || !complete || !this.#isReadWhole(call.callee)) return [];
    const convertInput = call.callee.kind === "builtin" ? undefined : call.callee.convertInput;
    const input = convertInput ? convertInput(call.input) : readObjectArguments(call.input);
    if (typeof input === "string") {
      call.input = input;
      return this.#show(call) ? toCallEvents(call.callee, input) : [];
    }
    call.fault = `${input.mistake}. Call the tool again${convertInput ? "" : ", with valid JSON"}.`;
    this.repairs.push("invalid_arguments");
    return [];
  }

  #start({ recipient, channel }: Header): RunEvent[] {
    const callee =
      recipient === undefined
        ? undefined
        : (findCallee(recipient, this.#toolbox) ?? findStandIn(recipient, this.#toolbox));
    // Final text is for the user, whatever stray name its header carries.
    if (recipient === undefined || (callee === undefined && channel === "final")) {
      if (recipient !== undefined) this.repairs.push("garbled_recipient");
      this.#message = { channel, isAnnounced: false };
      return [];
    }
    const call: ModelCall = { recipient, callee, channel, input: "" };
    this.calls.push(call);
    if (callee === undefined) this.repairs.push("unknown_tool");
    else if (recipient !== toRecipient(callee)) this.repairs.push("misnamed_tool");
    return callee !== undefined && !this.#isReadWhole(callee) && this.#show(call)
      ? [{ type: "callStart", callee }]
      : [];
  }

  /** A message that ends in `<|call|>` was meant for a tool, so it counts as an invalid call and not as an answer. */
  #noteUnaddressedCall(): void {
    if (this.#message === undefined || this.#message.channel === "final" || this.#hasFinal) return;
    this.calls.push({ recipient: "", callee: undefined, channel: this.#message.channel, input: "" });
    this.repairs.push("unknown_tool");
  }

  #text(text: ScoredText): RunEvent[] {
    const { delta } = text;
    const message = this.#message;
    if (message === undefined) {
      const call = this.calls.at(-1);
      if (call !== undefined) call.input += delta;
      return call?.isShown ? [text] : [];
    }
    if (message.channel === "analysis") {
      this.reasoning += delta;
      this.#loops.read(delta);
    }
    if (delta.trim() !== "") {
      this.#hasFinal ||= message.channel === "final";
      this.hasAnswered = this.#hasFinal || message.channel === "commentary";
    }
    const said = (message.channel !== "analysis" && this.#citations?.scan(text)) || [text];
    if (message.isAnnounced) return said;
    message.isAnnounced = true;
    return [{ type: "messageStart", channel: message.channel }, ...said];
  }
}
