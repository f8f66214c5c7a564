/** The body of one round's request. Fields at their default are left out, since strict servers refuse unknown ones. */
import { mergeTurns } from "../as-functions.ts";
import type { Conversation } from "../conversation.ts";
import type { Decoding } from "../transcript.ts";

export type ReasoningField = "reasoning" | "reasoning_content";

/** What differs between servers. */
export interface ChatDialect {
  readonly model: string;
  readonly stream: boolean;
  readonly maxTokensField: "max_tokens" | "max_completion_tokens";
  readonly reasoningField: ReasoningField;
}

export interface ChatRound extends Decoding, Pick<Conversation, "responseFormat"> {
  readonly sent: Conversation;
  readonly mustCall: boolean;
  /** Undefined leaves the limit to the upstream. */
  readonly maxTokens: number | undefined;
}

/** The same in every request, so that the upstream's cache holds. Mistral's templates want nine letters or digits. */
const callId = (nth: number): string => `call${String(nth).padStart(5, "0")}`;

function renderMessages({ instructions, turns }: Conversation, reasoningField: ReasoningField): object[] {
  const messages: object[] = instructions === undefined ? [] : [{ role: "system", content: instructions }];
  let calls = 0;
  for (const { turn, reasoning, content = "" } of mergeTurns(turns)) {
    const { text } = turn;
    const said = { role: "assistant", content, [reasoningField]: reasoning };
    if (turn.kind === "assistant") messages.push(said);
    else if (turn.kind === "call") {
      calls += 1;
      const call = { id: callId(calls), type: "function", function: { name: turn.callee.name, arguments: text } };
      messages.push({ ...said, tool_calls: [call] });
    } else if (turn.kind === "result") messages.push({ role: "tool", tool_call_id: callId(calls), content: text });
    else messages.push({ role: turn.kind === "user" ? "user" : "system", content: text });
  }
  return messages;
}

function toolFields({ sent, mustCall }: ChatRound): object | undefined {
  if (sent.functions.length === 0) return undefined;
  const tools = sent.functions.map(({ name, description, parameters, rule }) => ({
    type: "function",
    function: {
      name,
      description: description || undefined,
      ...(rule?.kind === "json" ? { parameters: rule.schema, strict: true } : { parameters }),
    },
  }));
  // A round ends in one call. Some servers refuse a named `tool_choice`, so only the forced tool is offered.
  return { tools, parallel_tool_calls: false, tool_choice: mustCall ? "required" : undefined };
}

function formatField({ responseFormat }: ChatRound): object | undefined {
  if (responseFormat === undefined) return undefined;
  const { name, description, schema, isStrict } = responseFormat;
  if (schema.type === "object" && Object.keys(schema).length === 1) return { type: "json_object" };
  return {
    type: "json_schema",
    json_schema: { name, description: description || undefined, schema, strict: isStrict },
  };
}

export function buildChatBody(
  round: ChatRound,
  { model, stream, maxTokensField, reasoningField }: ChatDialect,
): object {
  const { sent, sampling, topLogprobs } = round;
  return {
    model,
    messages: renderMessages(sent, reasoningField),
    stream,
    stream_options: stream ? { include_usage: true } : undefined,
    [maxTokensField]: round.maxTokens,
    ...toolFields(round),
    response_format: formatField(round),
    reasoning_effort: sent.effort === "medium" ? undefined : sent.effort,
    temperature: sampling.temperature,
    top_p: sampling.topP,
    top_k: sampling.topK || undefined,
    seed: sampling.seed,
    presence_penalty: sampling.presencePenalty || undefined,
    frequency_penalty: sampling.frequencyPenalty || undefined,
    logit_bias: sampling.logitBias?.size ? Object.fromEntries(sampling.logitBias) : undefined,
    ...(topLogprobs !== undefined && { logprobs: true, top_logprobs: topLogprobs }),
  };
}
