import { type Channel, type Header, isJsonObject } from "../../harmony/message.ts";
import { type Callee, findCallee, needsApproval, type Toolbox, takesJson, toRecipient } from "../model/conversation.ts";
import type { ScoredEvent, ScoredText } from "../model/logprobs.ts";
import { parseJson } from "../parse-json.ts";
import { CitationScanner, type FindSource } from "./citations.ts";
import type { Repair, RunEvent } from "./events.ts";
import { ReasoningLoopDetector } from "./repetition.ts";

export interface ModelCall {
  readonly recipient: string;
  /** Undefined when the recipient is no tool of this run. */
  readonly callee: Callee | undefined;
  readonly channel: Channel;
  input: string;
  /** The arguments must be a JSON object, and are not. */
  isMalformed?: boolean;
}

/** Turns one round's parser events into run events, and records whether the round ended in a call or an answer. */
export class RoundOutput {
  readonly repairs: Repair[] = [];
  call: ModelCall | undefined;
  /** The model has written a final answer, or its last message was addressed to the user. */
  hasAnswered: boolean = false;
  /** The text of the round's analysis messages, without the code of a call. */
  reasoning: string = "";
  readonly #loops: ReasoningLoopDetector = new ReasoningLoopDetector();
  readonly #toolbox: Toolbox;
  readonly #needsObjectArguments: boolean;
  readonly #citations: CitationScanner | undefined;
  #hasFinal: boolean = false;
  /** `messageStart` waits for the first text, so that an empty message emits no events. */
  #message: { readonly channel: Channel; isAnnounced: boolean } | undefined;

  /** `toolbox` has the tools that this round may call. Without a source lookup, citation markers stay as text. */
  constructor(toolbox: Toolbox, needsObjectArguments: boolean, findSource: FindSource | undefined) {
    this.#citations = findSource && new CitationScanner(findSource);
    this.#toolbox = toolbox;
    this.#needsObjectArguments = needsObjectArguments;
  }

  /** The client must execute or approve the round's call. */
  get isCallForClient(): boolean {
    const callee = this.call?.callee;
    return callee !== undefined && (callee.kind !== "builtin" || needsApproval(callee));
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

  /** A call is streamed unless its tool is unknown or its arguments must be validated first. */
  get #isCallStreamed(): boolean {
    const callee = this.call?.callee;
    return callee !== undefined && !(takesJson(callee) && (this.#needsObjectArguments || callee.kind === "builtin"));
  }

  #endCall(complete: boolean): RunEvent[] {
    const { call } = this;
    if (this.#isCallStreamed) return [{ type: "callEnd", complete }];
    if (call?.callee === undefined || !complete) return [];
    const delta = call.input.trim() || "{}";
    call.input = delta;
    if (isJsonObject(parseJson(delta)))
      return [
        { type: "callStart", callee: call.callee },
        { type: "text", delta },
        { type: "callEnd", complete },
      ];
    call.isMalformed = true;
    this.repairs.push("invalid_arguments");
    return [];
  }

  #start({ recipient, channel }: Header): RunEvent[] {
    const callee = recipient === undefined ? undefined : findCallee(recipient, this.#toolbox);
    // Final text is for the user, whatever stray name its header carries.
    if (recipient === undefined || (callee === undefined && channel === "final")) {
      if (recipient !== undefined) this.repairs.push("garbled_recipient");
      this.#message = { channel, isAnnounced: false };
      return [];
    }
    this.call = { recipient, callee, channel, input: "" };
    if (callee === undefined) this.repairs.push("unknown_tool");
    else if (recipient !== toRecipient(callee)) this.repairs.push("misnamed_tool");
    return callee !== undefined && this.#isCallStreamed ? [{ type: "callStart", callee }] : [];
  }

  /** A message that ends in `<|call|>` was meant for a tool, so it counts as an invalid call and not as an answer. */
  #noteUnaddressedCall(): void {
    if (this.#message === undefined || this.#message.channel === "final" || this.#hasFinal) return;
    this.call = { recipient: "", callee: undefined, channel: this.#message.channel, input: "" };
    this.repairs.push("unknown_tool");
  }

  #text(text: ScoredText): RunEvent[] {
    const { delta } = text;
    const message = this.#message;
    if (message === undefined) {
      if (this.call !== undefined) this.call.input += delta;
      return this.#isCallStreamed ? [text] : [];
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
