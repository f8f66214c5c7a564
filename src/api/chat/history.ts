/** Turns a request's messages into the history that all APIs share. */
import { PYTHON } from "../../model/conversation.ts";
import { endsStep, yieldToEventLoop } from "../../model/event-loop.ts";
import type { Attachments } from "../files/attachments.ts";
import { invalid } from "../run/decode/fields.ts";
import { type History, joinParts, parseVisit, type TextPart } from "../run/decode/history.ts";
import { leftOutNote } from "../run/decode/left-out.ts";
import type { ChatAnswer, ChatMessage, EarlierCall } from "./request-messages.ts";

export async function addChatMessages(
  history: History,
  messages: readonly ChatMessage[],
  attachments: Attachments,
): Promise<void> {
  const newest = findNewestQuestion(messages);
  for (const [index, message] of messages.entries()) {
    if (endsStep(index)) await yieldToEventLoop(messages.length);
    const param = `messages[${index}]`;
    switch (message.role) {
      case "user":
        history.user(await readQuestion(message, param, index === newest, attachments));
        break;
      case "assistant":
        addChatAnswer(history, message);
        break;
      case "tool":
        history.result(message.tool_call_id, joinParts(message.content ?? []), `${param}.tool_call_id`);
        break;
      // The older form of a call has no id, so the name stands in.
      case "function":
        history.result(message.name, joinParts(message.content ?? []), `${param}.name`);
        break;
      default:
        history.instruct(joinParts(message.content));
    }
  }
}

/** A tool's message can hold only text, so clients put its pictures in a user message after it. That is no question. */
function findNewestQuestion(messages: readonly ChatMessage[]): number | undefined {
  const last = messages.findLastIndex(({ role }) => role === "user");
  return messages[last - 1]?.role === "tool" ? undefined : last;
}

/** `isNew` means that the user has just sent it, so that what cannot be served is refused. */
async function readQuestion(
  { name, content }: Extract<ChatMessage, { role: "user" }>,
  param: string,
  isNew: boolean,
  attachments: Attachments,
): Promise<string> {
  const parts: TextPart[] = [];
  for (const [at, part] of content.entries()) {
    const partParam = `${param}.content[${at}]`;
    if (isNew && part.type === "left_out") throw invalid(`${partParam}.type`, part.refusal.reason);
    if (part.type !== "file") parts.push(part);
    else parts.push({ text: await attachments.add(part.file, `${partParam}.file`, !isNew), isApart: true });
  }
  return name ? `${name}: ${joinParts(parts)}` : joinParts(parts);
}

export const readAnswerText = ({ content, refusal }: ChatAnswer): string =>
  joinParts((content ?? []).filter(({ type }) => type === "text")) || (refusal ?? "");

export function readAnswerReasoning(answer: ChatAnswer): string | undefined {
  const { reasoning, reasoning_content, reasoning_text, thinking, reasoning_details, thinking_blocks } = answer;
  const inContent = joinParts((answer.content ?? []).filter(({ type }) => type === "reasoning"));
  const spellings = [reasoning, reasoning_content, reasoning_text, thinking, reasoning_details, thinking_blocks];
  return spellings.find(Boolean) || inContent || undefined;
}

function addChatAnswer(history: History, answer: ChatAnswer): void {
  const { tool_calls: calls, function_call: olderCall } = answer;
  // As the model's own words, these notes would be something to imitate.
  for (const part of answer.content ?? []) if (part.type === "left_out") history.instruct(part.text);
  if (answer.audio) history.instruct(leftOutNote("audio").text);

  history.assistant("analysis", readAnswerReasoning(answer));
  for (const call of answer.builtin_calls ?? []) addBuiltinCall(history, call);
  history.assistant(calls?.length || olderCall ? "commentary" : "final", readAnswerText(answer));
  if (olderCall) history.call(olderCall.name, { kind: "function", name: olderCall.name }, olderCall.arguments);
  for (const call of calls ?? []) {
    if (call.type === "custom") history.call(call.id, { kind: "custom", name: call.custom.name }, call.custom.input);
    else history.call(call.id, { kind: "function", name: call.function.name }, call.function.arguments);
  }
}

function addBuiltinCall(history: History, { name, input, output, failed, url, urls }: EarlierCall): void {
  const [namespace = "", member] = name.split(".");
  if (namespace === "browser")
    history.browserCall({ visit: parseVisit(member, input, url), wasShown: !failed, input, output, urls });
  else history.builtinCall(member === undefined ? PYTHON : { kind: "builtin", namespace, name: member }, input, output);
}
