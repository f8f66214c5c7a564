/** Turns a finished round back into turns, for a prompt that has to be rendered anew. */
import type { Header, OutputEvent } from "../../harmony/message.ts";
import { type FollowUp, findCallee, followUpText, type Toolbox, type Turn } from "./conversation.ts";
import type { OutputReader } from "./formats/format.ts";

export interface PastRound {
  readonly outputIds: readonly number[];
  newReader(): OutputReader;
  readonly followUp: FollowUp;
}

function readMessages({ outputIds, newReader }: PastRound): { readonly header: Header; text: string }[] {
  const reader = newReader();
  const events: OutputEvent[] = outputIds.flatMap((id) => reader.push(id));
  const messages: { readonly header: Header; text: string }[] = [];
  for (const event of reader.isDone ? events : [...events, ...reader.cut()]) {
    const last = messages.at(-1);
    if (event.type === "messageStart") messages.push({ header: event.header, text: "" });
    else if (event.type === "text" && last !== undefined) last.text += event.delta;
  }
  return messages;
}

/** A call to an unknown tool is left out with its correction, and so is one that was interrupted. */
export function readTurns(round: PastRound, toolbox: Toolbox): Turn[] {
  const { followUp } = round;
  const turns = readMessages(round).flatMap(({ header: { recipient, channel }, text }): Turn[] => {
    if (recipient === undefined) return text === "" ? [] : [{ kind: "assistant", channel, text }];
    const callee = findCallee(recipient, toolbox);
    if (callee === undefined || followUp.reply === undefined) return [];
    return [
      { kind: "call", callee, text },
      { kind: "result", callee, text: followUpText(followUp) },
    ];
  });
  const hasNote = followUp.note !== undefined && turns.at(-1)?.kind !== "result";
  return hasNote ? [...turns, { kind: "developer", text: followUp.note }] : turns;
}
