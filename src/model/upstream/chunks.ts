/** What an upstream sends, checked and put into one shape. A whole reply is read as a single chunk. */
import { z } from "zod";
import { type HttpFailure, httpFailure, readErrorMessage, retryableError } from "../../engine/remote/failures.ts";
import type { Replica } from "../../engine/remote/replica.ts";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import type { UpstreamOrigin } from "../../usage/counts.ts";
import { firstIssue } from "../../validate.ts";
import { type Logprob, MIN_LOGPROB } from "../logprobs.ts";
import { findRejection, type Rejection } from "./rejections.ts";
import { parseUsage, type UpstreamUsage } from "./report.ts";
import type { ReasoningField } from "./request.ts";
import { pickCallFields, pickMessageFields } from "./returned-fields.ts";

const text = z.string().nullish();

const FUNCTION = z.object({
  name: text,
  arguments: z.union([text, z.looseObject({}).transform((it) => JSON.stringify(it))]),
});
const CALL = z.looseObject({ index: z.int().nullish(), id: text, function: FUNCTION.nullish() });

export interface ToolCallChunk {
  readonly index?: number | null;
  readonly id?: string | null;
  readonly function?: z.infer<typeof FUNCTION> | null;
  /** What the provider wants back with the call. */
  readonly returnedFields?: Record<string, unknown>;
}

const TEXTS = z.union([text, z.array(z.object({ text })).transform((parts) => parts.map((it) => it.text).join(""))]);
/** Databricks and Mistral send content as a list of parts, with the reasoning among them. OpenRouter has a list for it. */
const PARTS = z.array(z.object({ type: z.string(), text, summary: TEXTS, thinking: TEXTS }));

const joinParts = (parts: z.infer<typeof PARTS>, kind: RegExp): string =>
  parts.map((part) => (kind.test(part.type) ? (part.summary ?? part.thinking ?? part.text) : "")).join("");

const DELTA = z.looseObject({
  content: z.union([text, PARTS]),
  refusal: text,
  reasoning: text,
  reasoning_content: text,
  reasoning_text: text.catch(undefined),
  thinking: text.catch(undefined),
  reasoning_details: z.unknown().optional(),
  /** Groq names the Harmony channel of a chunk's text. */
  channel: z.unknown().optional(),
  tool_calls: z.array(CALL).nullish(),
  function_call: FUNCTION.nullish(),
});

function readDelta(
  delta: z.infer<typeof DELTA>,
): Pick<UpstreamChunk, "reasoning" | "reasoningField" | "content" | "calls" | "returnedFields"> {
  const { content, refusal, reasoning, reasoning_content, reasoning_details, tool_calls, function_call } = delta;
  const ownPart = { type: delta.channel === "analysis" ? "reasoning" : "text", text: content as string | null };
  const parts = Array.isArray(content) ? content : [ownPart];
  const details = Array.isArray(reasoning_details) ? (PARTS.safeParse(reasoning_details).data ?? []) : [];
  const calls = tool_calls?.map((call) => ({ ...call, returnedFields: pickCallFields(call) })) ?? [];
  // A server that sends several of these fields puts the same text in each.
  const thought = reasoning || reasoning_content || delta.reasoning_text || delta.thinking;
  return {
    reasoning: thought || joinParts([...parts, ...details], /^(?:reasoning|thinking)/),
    reasoningField: reasoning ? "reasoning" : reasoning_content ? "reasoning_content" : undefined,
    content: joinParts(parts, /^text$/) + (refusal ?? ""),
    calls: calls.length === 0 && function_call ? [{ function: function_call }] : calls,
    returnedFields: pickMessageFields(delta),
  };
}

const SCORE = z.object({ token: z.string(), logprob: z.number().nullable(), bytes: z.array(z.int()).nullish() });
const SCORES = z.object({ content: z.array(SCORE.extend({ top_logprobs: z.array(SCORE).nullish() })).nullish() });

const CHOICE = z.object({
  delta: DELTA.nullish(),
  message: DELTA.nullish(),
  finish_reason: text,
  /** OpenRouter's, from the provider behind it. */
  native_finish_reason: text.catch(undefined),
  logprobs: SCORES.nullish().catch(undefined),
  usage: z.unknown().optional(),
  error: z.unknown().optional(),
});

/** It goes into the ledger, which takes no empty text. */
const label = z
  .string()
  .regex(/^[ -~]{1,256}$/)
  .optional()
  .catch(undefined);

const CHUNK = z.object({
  id: label,
  model: label,
  service_tier: label,
  choices: z.array(CHOICE).nullish(),
  usage: z.unknown().optional(),
  x_groq: z.object({ usage: z.unknown().optional(), error: z.unknown().optional() }).nullish(),
  object: text,
  error: z.unknown().optional(),
  /** Cerebras puts an error's status beside it. */
  status_code: z.unknown().optional(),
});
const WITH_USAGE = CHUNK.pick({ usage: true });

const FAILED_FINISH: RegExp = /^(?:error|abort|aborted|insufficient_system_resource)$|malformed/i;

const STATUS = z.coerce.number().int().min(400).max(599);
const CODED = z.object({ code: STATUS });

export interface UpstreamChunk {
  readonly reasoning: string;
  readonly reasoningField?: ReasoningField;
  readonly content: string;
  /** It came with content, which may have been a marker, or be held back in case it is one. */
  readonly hadContent?: boolean;
  readonly logprobs?: readonly Logprob[];
  readonly calls: readonly ToolCallChunk[];
  /** What the provider wants back with the message's calls. */
  readonly returnedFields?: Record<string, unknown>;
  /** The provider has refused the model's output. That ends the reply. */
  readonly rejection?: Rejection;
  readonly finish?: string;
  readonly report?: UpstreamUsage;
  readonly origin?: UpstreamOrigin;
  /** Set on the one chunk of an attempt that failed before any output, and that the provider may charge for. */
  readonly afterLoss?: "retry" | "fail";
  /** The round has failed. Output and usage that came with the error are still counted. */
  readonly failure?: RuntimeError;
}

export const EMPTY_CHUNK: UpstreamChunk = { reasoning: "", content: "", calls: [] };

export const hasOutput = ({ reasoning, content, calls, rejection, hadContent }: UpstreamChunk): boolean =>
  reasoning !== "" || content !== "" || calls.length > 0 || rejection !== undefined || hadContent === true;

const toLogprob = ({ token, logprob, bytes }: z.infer<typeof SCORE>): Omit<Logprob, "top"> => ({
  token,
  logprob: Math.max(logprob ?? MIN_LOGPROB, MIN_LOGPROB),
  bytes: bytes ?? [...Buffer.from(token)],
});

/** An error that holds an HTTP status is treated like a response with that status. */
export function toUpstreamError(error: unknown, replica: Replica, statusBeside?: unknown): HttpFailure {
  const body = replica.redacted(JSON.stringify({ error }));
  const status = CODED.safeParse(error).data?.code ?? STATUS.safeParse(statusBeside).data;
  return status
    ? httpFailure(replica.url, status, body)
    : Object.assign(retryableError(`The engine at ${replica.url} failed: ${readErrorMessage(body)}`), { body });
}

/** The last chunk of a reply, if the error is only the provider's refusal of what the model wrote. */
export function toRejectionChunk({ body = "" }: HttpFailure): UpstreamChunk | undefined {
  const rejection = findRejection(body);
  return rejection && { ...EMPTY_CHUNK, rejection, finish: "stop" };
}

/** The server has accepted the request, so the round may be billed. Its usage is kept if that can be parsed. */
function malformedChunk(value: unknown, { issues }: z.ZodError, replica: Replica): UpstreamChunk {
  const { path, message } = firstIssue(issues);
  const problem = `The engine at ${replica.url} sent what is not Chat Completions (${path || "its data"}: ${message}).`;
  const error = new RuntimeError({ code: "engine_failed", problem, remedy: "Check --engine and --engine-url." });
  const failure: HttpFailure = Object.assign(error, { status: 200 });
  return { ...EMPTY_CHUNK, report: parseUsage(WITH_USAGE.safeParse(value).data?.usage), failure };
}

export function parseChatChunk(value: unknown, replica: Replica): UpstreamChunk {
  const parsed = CHUNK.safeParse(value);
  if (!parsed.success) return malformedChunk(value, parsed.error, replica);
  const { id, model, service_tier, choices, usage, x_groq, object, status_code } = parsed.data;
  const choice = choices?.[0];
  const finish = choice?.finish_reason || undefined;
  const gaveUp = FAILED_FINISH.test(finish ?? "") && `its finish_reason is "${choice?.native_finish_reason ?? finish}"`;
  const error = parsed.data.error || choice?.error || x_groq?.error || (object === "error" && value) || gaveUp;
  return {
    ...readDelta(choice?.delta ?? choice?.message ?? {}),
    logprobs: choice?.logprobs?.content?.map((it) => ({
      ...toLogprob(it),
      top: it.top_logprobs?.map(toLogprob) ?? [],
    })),
    finish: error ? undefined : finish,
    report: parseUsage(usage ?? x_groq?.usage ?? choice?.usage),
    origin: { id, model, serviceTier: service_tier },
    failure: error ? toUpstreamError(error, replica, status_code) : undefined,
  };
}

/** An event that is named `error` may hold anything. */
export function parseErrorEvent(data: string): unknown {
  const value = parseJson(data) ?? data;
  return z.object({ error: z.unknown() }).safeParse(value).data?.error ?? value;
}
