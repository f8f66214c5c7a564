import { type ChoiceChunk, type ChoiceFormat, streamChoices } from "../run/choice-stream.ts";
import { chooseModel } from "../run/choose-model.ts";
import { validateBody } from "../run/decode/fields.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import type { StartExchange } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { decodeChat } from "./decode.ts";
import { type ChoiceDelta, chatEncoder, type Delta, type ToolCallDelta } from "./encoder.ts";
import { CHAT_REQUEST } from "./request.ts";
import { ReasoningRecorder } from "./stored-reasoning.ts";

interface Choice {
  readonly index: number;
  readonly message: Pick<Delta, "role" | "reasoning" | "builtin_calls" | "annotations"> & {
    content: string | null;
    refusal: null;
    tool_calls?: Omit<ToolCallDelta, "index">[];
  };
  logprobs: ChoiceDelta["logprobs"];
  finish_reason: ChoiceDelta["finish_reason"];
}

export const startChat: StartExchange<ChoiceChunk<ChoiceDelta>> = async (scope, body, hangUp) => {
  const request = await validateBody(CHAT_REQUEST, body);
  const model = chooseModel(scope, request.model);
  const { run, omittedTools } = await decodeChat(scope, model, request);
  const showsReasoning = scope.services.settings.reasoning !== "hidden" && !readReasoningSettings(request).isHidden;
  const format: ChoiceFormat<ChoiceDelta, Choice> = {
    objects: { chunk: "chat.completion.chunk", whole: "chat.completion" },
    newEncoder: (index) => chatEncoder(index, showsReasoning),
    fold,
  };
  // OpenAI's default is false, but there it means a copy for evaluations. The clients that need this never set it.
  const recorder = request.store === false ? undefined : new ReasoningRecorder(scope);
  const order = { id: newId("chatcmpl"), api: "chat", model, request: run, signals: [hangUp], recorder } as const;
  return { ...(await streamChoices(scope, order, request, format)), omittedTools };
};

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
  const [{ index: callIndex, ...added }] = delta.tool_calls;
  message.tool_calls ??= [];
  const call = message.tool_calls[callIndex];
  if (call === undefined) message.tool_calls.push(added);
  else if (call.function) call.function.arguments += added.function?.arguments;
  else if (call.custom) call.custom.input += added.custom?.input;
}
