/** Error messages for the model about an invalid call. They name tools as its prompt format declared them. */
import { type FollowUp, listCallees, toRecipient } from "../model/conversation.ts";
import type { RoundSource } from "../model/round-source.ts";
import type { ModelCall } from "./round-output.ts";

export type CallReply = NonNullable<FollowUp["reply"]>;

export function replyTo(
  { recipient, callee, channel }: Pick<ModelCall, "recipient" | "callee" | "channel">,
  text: string,
): CallReply {
  // The recipient becomes the reply's author, so it must not be empty or the name of a role.
  const written = /^(?:assistant|system|developer|user|)$/.test(recipient) ? "functions.error" : recipient;
  return { author: callee === undefined ? written : toRecipient(callee), channel, text };
}

/** Undefined if there is nothing wrong with the call. */
export function findCorrection(call: ModelCall, transcript: RoundSource): CallReply | undefined {
  if (call.fault !== undefined) return replyTo(call, `Error: ${call.fault}`);
  if (call.callee !== undefined) return undefined;
  const names = listCallees(transcript.conversation).map((callee) => transcript.declaredName(toRecipient(callee)));
  const advice = names.length === 0 ? "No tools are available" : `Call one of: ${names.join(", ")}`;
  const which = call.recipient === "" ? "cannot be read, or" : `to "${transcript.declaredName(call.recipient)}"`;
  return replyTo(call, `Error: the call ${which} names no tool. ${advice}; otherwise answer the user.`);
}
