import type { Message } from "../../harmony/message.ts";
import type { OutputEvent, OutputSplit } from "../../harmony/output.ts";
import { HarmonyParser } from "../../harmony/parser.ts";
import { dropFinishedAnalysis, renderPrompt } from "../../harmony/render.ts";
import { simplifySchema } from "../../harmony/schema-simplify.ts";
import { CONTROLS, type ControlIds, type Encoding, markerOf } from "../../harmony/tokens.ts";
import { type Conversation, type FollowUp, recipientOf, type Turn } from "./conversation.ts";
import type { Opening, OutputReader, PromptFormat } from "./format.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";

/** Undefined unless the tokenizer has all of Harmony's control tokens. */
export function harmonyEncoding(tokenizer: Tokenizer): Encoding | undefined {
  const entries = CONTROLS.map((control) => [control, tokenizer.markers.get(markerOf(control))]);
  if (entries.some(([, id]) => id === undefined)) return undefined;
  return {
    controlIds: Object.fromEntries(entries) as ControlIds,
    encode: tokenizer.encode,
    bytesOf: tokenizer.bytesOf,
  };
}

export class HarmonyFormat implements PromptFormat {
  readonly knowsTools: boolean = true;
  /** Fixed by the format. Published generation configs have left out `<|call|>`, so they are not consulted. */
  readonly stopIds: readonly number[];
  readonly #encoding: Encoding;

  constructor(encoding: Encoding, endOfTextId: number | undefined) {
    this.#encoding = encoding;
    this.stopIds = [encoding.controlIds.return, encoding.controlIds.call, endOfTextId].filter((id) => id !== undefined);
  }

  async begin(conversation: Conversation): Promise<Opening> {
    const { instructions, responseFormat, effort, date, builtins, turns } = conversation;
    const functions = conversation.functions.map((tool) => ({
      ...tool,
      parameters: tool.parameters && simplifySchema(tool.parameters),
    }));
    const hasDeveloper = instructions !== undefined || functions.length > 0 || responseFormat !== undefined;
    const messages: Message[] = [
      { kind: "system", effort, date, builtins },
      ...(hasDeveloper ? [{ kind: "developer", instructions, functions, responseFormat } as const] : []),
      ...dropFinishedAnalysis(turns.map(messageOf)),
    ];
    return this.#open(messages);
  }

  resume(_conversation: Conversation, followUp: FollowUp): Promise<Opening> {
    if (followUp.kind === "answerNow") return this.#open([], "final");
    return this.#open([{ ...followUp, kind: "text", recipient: "assistant" }]);
  }

  async #open(messages: readonly Message[], channel?: "final"): Promise<Opening> {
    const reader = new HarmonyReader(new HarmonyParser(this.#encoding, channel), this.stopIds);
    return { ids: await renderPrompt(messages, this.#encoding, channel), reader };
  }
}

function messageOf(turn: Turn): Message {
  const { text } = turn;
  switch (turn.kind) {
    case "user":
      return { kind: "text", author: "user", text };
    case "developer":
      return { kind: "developer", instructions: text };
    case "assistant":
      return { kind: "text", author: "assistant", channel: turn.channel, text };
    default: {
      const isFunction = turn.callee.kind === "function";
      const [tool, channel] = [recipientOf(turn.callee), isFunction ? "commentary" : "analysis"] as const;
      if (turn.kind === "result") return { kind: "text", author: tool, recipient: "assistant", channel, text };
      const contentType = isFunction ? { name: "json", constrained: true } : undefined;
      return { kind: "text", author: "assistant", recipient: tool, channel, contentType, text };
    }
  }
}

/** Ends a round at a stop token, at the end of any call, or when the model starts to speak for someone else. */
class HarmonyReader implements OutputReader {
  isDone: boolean = false;
  readonly #parser: HarmonyParser;
  readonly #stopIds: readonly number[];
  #inCall: boolean = false;

  constructor(parser: HarmonyParser, stopIds: readonly number[]) {
    this.#parser = parser;
    this.#stopIds = stopIds;
  }

  get split(): OutputSplit {
    return this.#parser.split;
  }

  push(id: number): OutputEvent[] {
    const events = this.#parser.push(id);
    if (this.#stopIds.includes(id)) {
      this.isDone = true;
      events.push(...this.#parser.finish(true));
    }
    return this.#screen(events);
  }

  cut(): OutputEvent[] {
    return this.#screen(this.#parser.finish());
  }

  #screen(events: OutputEvent[]): OutputEvent[] {
    for (const [index, event] of events.entries()) {
      if (event.type === "messageStart" && event.header.author !== "assistant") {
        this.isDone = true;
        return [...events.slice(0, index), { type: "repair", damage: "wrong_author" }];
      }
      if (event.type === "messageStart") this.#inCall = event.header.recipient !== undefined;
      // Left to run on, the model would make up the tool's result.
      if (event.type === "messageEnd" && this.#inCall) this.isDone = true;
    }
    return events;
  }
}
