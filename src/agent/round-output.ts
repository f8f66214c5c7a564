import type { Channel } from "../../harmony/message.ts";
import type { Header, OutputEvent } from "../../harmony/output.ts";
import { type Callee, type Conversation, recipientOf } from "../model/conversation.ts";
import type { Repair, RunEvent } from "./events.ts";

export interface Call {
  readonly recipient: string;
  /** Undefined when the recipient is no tool of this run. */
  readonly callee: Callee | undefined;
  readonly channel: Channel;
  input: string;
}

/** Takes a name with or without `functions.`, but never guesses among different names. */
export function calleeOf(recipient: string, { builtins, functions }: Conversation): Callee | undefined {
  const name = recipient.replace(/^functions[./]/, "");
  const builtin = builtins.find((candidate) => candidate === name);
  const isDeclared = functions.some((tool) => tool.name === name);
  if (builtin !== undefined && (recipient === name || !isDeclared)) return { kind: "builtin", name: builtin };
  return isDeclared ? { kind: "function", name } : undefined;
}

/** Turns one round's parsed output into what clients see, and remembers what the round came to. */
export class RoundOutput {
  readonly repairs: Repair[] = [];
  call: Call | undefined;
  /** The last thing that the model said was for the user, or it has given a final answer. */
  hasAnswered: boolean = false;
  readonly #conversation: Conversation;
  #hasFinal: boolean = false;
  /** A message is announced with its first text, so that an empty one leaves no trace. */
  #message: { readonly channel: Channel; isAnnounced: boolean } | undefined;

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
  }

  read(event: OutputEvent): RunEvent[] {
    switch (event.type) {
      case "repair":
        this.repairs.push(event.damage);
        if (event.damage === "wrong_terminator") this.#noteCallToNobody();
        return [];
      case "messageStart":
        return this.#start(event.header);
      case "text":
        return this.#text(event.delta);
      case "messageEnd": {
        const message = this.#message;
        this.#message = undefined;
        if (message !== undefined) return message.isAnnounced ? [event] : [];
        return this.call?.callee === undefined ? [] : [{ type: "callEnd", complete: event.complete }];
      }
    }
  }

  #start({ recipient, channel }: Header): RunEvent[] {
    const callee = recipient === undefined ? undefined : calleeOf(recipient, this.#conversation);
    // Final text is for the user, whatever stray name its header carries.
    if (recipient === undefined || (callee === undefined && channel === "final")) {
      if (recipient !== undefined) this.repairs.push("garbled_recipient");
      this.#message = { channel, isAnnounced: false };
      return [];
    }
    this.call = { recipient, callee, channel, input: "" };
    if (callee === undefined) this.repairs.push("unknown_tool");
    else if (recipient !== recipientOf(callee)) this.repairs.push("misnamed_tool");
    return callee === undefined ? [] : [{ type: "callStart", callee }];
  }

  /** Text that ends as a call does was meant for a tool, so the model waits for a reply and has not answered. */
  #noteCallToNobody(): void {
    if (this.#message === undefined || this.#message.channel === "final" || this.#hasFinal) return;
    this.call = { recipient: "", callee: undefined, channel: this.#message.channel, input: "" };
    this.repairs.push("unknown_tool");
  }

  #text(delta: string): RunEvent[] {
    const message = this.#message;
    if (message === undefined) {
      if (this.call !== undefined) this.call.input += delta;
      return this.call?.callee === undefined ? [] : [{ type: "text", delta }];
    }
    if (delta.trim() !== "") {
      this.#hasFinal ||= message.channel === "final";
      this.hasAnswered = this.#hasFinal || message.channel === "commentary";
    }
    if (message.isAnnounced) return [{ type: "text", delta }];
    message.isAnnounced = true;
    return [
      { type: "messageStart", channel: message.channel },
      { type: "text", delta },
    ];
  }
}
