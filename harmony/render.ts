import type { Channel, Message, TextMessage } from "./message.ts";
import { renderDeveloperBody, renderSystemBody } from "./preamble.ts";
import type { ControlIds, Piece } from "./tokens.ts";

/** The messages, then the opener of the assistant's next one. With `channel`, that message's whole header is given. */
export function renderPieces(messages: readonly Message[], ids: ControlIds, channel?: Channel): Piece[] {
  const forced = channel === undefined ? [] : [ids.channel, channel, ids.message];
  return [...renderMessages(messages, ids), ids.start, "assistant", ...forced];
}

/** Leaves out the reasoning of finished turns. The turn in progress keeps its own, or later tool calls degrade. */
export function dropFinishedAnalysis(messages: readonly Message[]): Message[] {
  const isOn = (message: Message, channel: Channel): boolean => message.kind === "text" && message.channel === channel;
  const lastFinal = messages.findLastIndex((message) => isOn(message, "final"));
  return messages.filter((message, index) => index > lastFinal || !isOn(message, "analysis"));
}

function renderMessages(messages: readonly Message[], ids: ControlIds): Piece[] {
  const declaresFunctions = messages.some((message) => message.kind === "developer" && message.functions?.length);
  return messages.flatMap((message) => {
    if (message.kind === "text") return renderMessage(message, ids);
    const text =
      message.kind === "system" ? renderSystemBody(message, declaresFunctions) : renderDeveloperBody(message);
    return renderMessage({ kind: "text", author: message.kind, text }, ids);
  });
}

/** Each piece is tokenized on its own, so the pieces must split exactly as the reference renderer's do. */
function renderMessage(message: TextMessage, ids: ControlIds): Piece[] {
  const { author, recipient, isChannelFirst, channel, contentType, text } = message;
  const to = recipient !== undefined && recipient !== "all" ? [` to=${recipient}`] : [];
  const on = channel === undefined ? [] : [ids.channel, channel];
  const pieces: Piece[] = [ids.start, author, ...(isChannelFirst ? [...on, ...to] : [...to, ...on])];
  if (contentType?.constrained) pieces.push(" ", ids.constrain, contentType.name);
  else if (contentType !== undefined) pieces.push(` ${contentType.name}`);
  pieces.push(ids.message, text, author === "assistant" && recipient !== undefined ? ids.call : ids.end);
  return pieces;
}
