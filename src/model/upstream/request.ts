/** The body of one round's request. Fields at their default are left out, since strict servers refuse unknown ones. */
import { normalizeSampling } from "../../engine/remote/sampling-limits.ts";
import { mergeTurns } from "../as-functions.ts";
import type { Conversation } from "../conversation.ts";
import type { Decoding } from "../transcript.ts";
import { hasFields, type RememberedCall } from "./call-memory.ts";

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
  /** For each call in `sent`: how the provider made it, if that matters. */
  readonly remembered: readonly (RememberedCall | undefined)[];
  readonly mustCall: boolean;
  /** Undefined leaves the limit to the upstream. */
  readonly maxTokens: number | undefined;
}

/** The same in every request, so that the upstream's cache holds. Mistral's templates want nine letters or digits. */
const callId = (nth: number): string => `call${String(nth).padStart(5, "0")}`;

interface Exchange {
  readonly id: string;
  readonly position: number;
  readonly call: object;
  readonly results: string[];
}

/** An assistant's message with its calls, and their results. */
interface CallingMessage {
  readonly said: { content: string };
  /** Set if it is a remembered one, which further calls may belong to. */
  readonly origin: string | undefined;
  readonly exchanges: Exchange[];
}

function renderCalls({ said, exchanges }: CallingMessage): object[] {
  const ordered = exchanges.toSorted((a, b) => a.position - b.position);
  return [
    { ...said, tool_calls: ordered.map(({ call }) => call) },
    ...ordered.flatMap(({ id, results }) => results.map((content) => ({ role: "tool", tool_call_id: id, content }))),
  ];
}

/** Our history has each call next to its result. Calls that the provider made at once are put together again. */
function renderMessages({ sent, remembered }: ChatRound, reasoningField: ReasoningField): object[] {
  const { instructions, turns } = sent;
  const messages: (object | CallingMessage)[] =
    instructions === undefined ? [] : [{ role: "system", content: instructions }];
  let calling: CallingMessage | undefined;
  let calls = 0;
  for (const { turn, reasoning, content = "" } of mergeTurns(turns)) {
    const { text } = turn;
    const said = { role: "assistant", content, [reasoningField]: reasoning };
    if (turn.kind === "assistant") messages.push(said);
    else if (turn.kind === "result") calling?.exchanges.at(-1)?.results.push(text);
    else if (turn.kind !== "call") messages.push({ role: turn.kind === "user" ? "user" : "system", content: text });
    else {
      const original = remembered[calls];
      calls += 1;
      if (original !== undefined && calling?.origin === original.message && calling === messages.at(-1))
        calling.said.content += content;
      else {
        calling = { said: { ...said, ...original?.messageFields }, origin: original?.message, exchanges: [] };
        messages.push(calling);
      }
      // A signature may be tied to the provider's own id.
      const id = (original && hasFields(original) && original.id) || callId(calls);
      const call = {
        id,
        type: "function",
        function: { name: turn.callee.name, arguments: text },
        ...original?.callFields,
      };
      calling.exchanges.push({ id, position: original?.position ?? 0, call, results: [] });
    }
  }
  return messages.flatMap((message) => ("exchanges" in message ? renderCalls(message) : message));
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
  // gpt-oss makes one call at a time. Some servers refuse a named `tool_choice`, so only the forced tool is offered.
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
  const { sent, topLogprobs } = round;
  const sampling = normalizeSampling(round.sampling);
  return {
    model,
    messages: renderMessages(round, reasoningField),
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
