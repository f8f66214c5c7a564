import type { Backend } from "../backend.ts";
import { type ChoiceFormat, type Chunk, streamChoices } from "../choice-stream.ts";
import type { Exchange } from "../exchange.ts";
import { validateBody } from "../fields.ts";
import { newId } from "../ids.ts";
import { openRun } from "../runs.ts";
import { decodeChat } from "./decode.ts";
import { type CallDelta, ChatEncoder, type ChoiceDelta, type Delta } from "./encoder.ts";
import { REQUEST } from "./request.ts";

interface Choice {
  readonly index: number;
  readonly message: Pick<Delta, "role" | "reasoning" | "builtin_calls" | "annotations"> & {
    content: string | null;
    refusal: null;
    tool_calls?: [Omit<CallDelta, "index">];
  };
  logprobs: ChoiceDelta["logprobs"];
  finish_reason: ChoiceDelta["finish_reason"];
}

export async function startChat(
  backend: Backend,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<Chunk<ChoiceDelta>>> {
  const request = await validateBody(REQUEST, body);
  const { run, omittedTools } = await decodeChat(backend, request);
  const encoder = new ChatEncoder(backend.settings.reasoning !== "hidden");
  const format: ChoiceFormat<ChoiceDelta, Choice> = {
    objects: { chunk: "chat.completion.chunk", whole: "chat.completion" },
    encode: (event) => encoder.encode(event),
    fold,
  };
  const context = await openRun(backend, run, { id: newId("chatcmpl"), api: "chat" }, hangUp);
  return { ...streamChoices(backend, context, request, format, hangUp), omittedTools };
}

function fold(choices: Choice[], { index, delta, logprobs, finish_reason }: ChoiceDelta): void {
  choices[index] ??= {
    index,
    message: { role: "assistant", content: null, refusal: null },
    logprobs: null,
    finish_reason,
  };
  const choice = choices[index];
  const { message } = choice;
  choice.finish_reason = finish_reason;
  if (delta.content) message.content = (message.content ?? "") + delta.content;
  if (delta.reasoning) message.reasoning = (message.reasoning ?? "") + delta.reasoning;
  if (delta.builtin_calls) message.builtin_calls = delta.builtin_calls;
  if (delta.annotations) message.annotations = delta.annotations;
  if (logprobs) {
    choice.logprobs ??= { content: [], refusal: null };
    for (const token of logprobs.content) choice.logprobs.content.push(token);
  }
  if (delta.tool_calls === undefined) return;
  const [{ index: _, ...added }] = delta.tool_calls;
  const [call] = message.tool_calls ?? [];
  if (call === undefined) message.tool_calls = [added];
  else if (call.function) call.function.arguments += added.function?.arguments;
  else if (call.custom) call.custom.input += added.custom?.input;
}
