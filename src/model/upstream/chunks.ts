/** What an upstream sends, checked and put into one shape. A whole reply is read as a single chunk. */
import { z } from "zod";
import { type HttpFailure, passing, refusal, saidIn } from "../../engine/remote/failures.ts";
import type { Replica } from "../../engine/remote/replica.ts";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { firstFault } from "../../validate.ts";
import { IMPOSSIBLE, type Logprob } from "../logprobs.ts";
import { type Report, reportOf } from "./report.ts";
import type { ReasoningField } from "./request.ts";

const text = z.string().nullish();

const CALL = z.object({
  index: z.int().nullish(),
  id: text,
  function: z
    .object({ name: text, arguments: z.union([text, z.looseObject({}).transform((it) => JSON.stringify(it))]) })
    .nullish(),
});
export type CallDelta = z.infer<typeof CALL>;

/** Databricks sends gpt-oss's content as a list of parts, with the reasoning among them. */
const PARTS = z.array(z.object({ type: z.string(), text, summary: z.array(z.object({ text })).nullish() }));

const textOf = (parts: z.infer<typeof PARTS>, kind: string): string =>
  parts
    .flatMap((part) => (part.type === kind ? (part.summary ?? part) : []))
    .map((part) => part.text ?? "")
    .join("");

const DELTA = z.object({
  content: z.union([text, PARTS]),
  refusal: text,
  reasoning: text,
  reasoning_content: text,
  tool_calls: z.array(CALL).nullish(),
});

const SCORE = z.object({ token: z.string(), logprob: z.number().nullable(), bytes: z.array(z.int()).nullish() });
const SCORES = z.object({ content: z.array(SCORE.extend({ top_logprobs: z.array(SCORE).nullish() })).nullish() });

const CHOICE = z.object({
  delta: DELTA.nullish(),
  message: DELTA.nullish(),
  finish_reason: text,
  logprobs: SCORES.nullish().catch(undefined),
  usage: z.unknown().optional(),
  error: z.unknown().optional(),
});

const CHUNK = z.object({
  choices: z.array(CHOICE).nullish(),
  usage: z.unknown().optional(),
  x_groq: z.object({ usage: z.unknown().optional(), error: z.unknown().optional() }).nullish(),
  object: text,
  error: z.unknown().optional(),
  /** Cerebras puts an error's status beside it. */
  status_code: z.unknown().optional(),
});
const WITH_USAGE = CHUNK.pick({ usage: true });

const GIVING_UP: readonly string[] = ["error", "abort", "aborted", "insufficient_system_resource"];

const STATUS = z.coerce.number().int().min(400).max(599);
const CODED = z.object({ code: STATUS });

export interface Chunk {
  readonly reasoning: string;
  readonly reasoningField?: ReasoningField;
  readonly content: string;
  readonly logprobs?: readonly Logprob[];
  readonly calls: readonly CallDelta[];
  readonly finish?: string;
  readonly report?: Report;
  /** The round has failed. Output and usage that came with the error are still counted. */
  readonly failure?: RuntimeError;
}

export const NOTHING: Chunk = { reasoning: "", content: "", calls: [] };

export const hasOutput = ({ reasoning, content, calls }: Chunk): boolean =>
  reasoning !== "" || content !== "" || calls.length > 0;

const scored = ({ token, logprob, bytes }: z.infer<typeof SCORE>): Omit<Logprob, "top"> => ({
  token,
  logprob: Math.max(logprob ?? IMPOSSIBLE, IMPOSSIBLE),
  bytes: bytes ?? [...Buffer.from(token)],
});

/** An error that holds an HTTP status is treated like a response with that status. */
export function failureOf(error: unknown, replica: Replica, statusBeside?: unknown): RuntimeError {
  const body = replica.redacted(JSON.stringify({ error }));
  const status = CODED.safeParse(error).data?.code ?? STATUS.safeParse(statusBeside).data;
  return status ? refusal(replica.url, status, body) : passing(`The engine at ${replica.url} failed: ${saidIn(body)}`);
}

/** The server has accepted the request, so the round may be billed. Its usage is kept if that can be parsed. */
function unreadable(value: unknown, { issues }: z.ZodError, replica: Replica): Chunk {
  const { path, message } = firstFault(issues);
  const problem = `The engine at ${replica.url} sent what is not Chat Completions (${path || "its data"}: ${message}).`;
  const error = new RuntimeError({ code: "engine_failed", problem, remedy: "Check --engine and --engine-url." });
  const failure: HttpFailure = Object.assign(error, { status: 200 });
  return { ...NOTHING, report: reportOf(WITH_USAGE.safeParse(value).data?.usage), failure };
}

export function chunkOf(value: unknown, replica: Replica): Chunk {
  const parsed = CHUNK.safeParse(value);
  if (!parsed.success) return unreadable(value, parsed.error, replica);
  const { choices, usage, x_groq, object, status_code } = parsed.data;
  const choice = choices?.[0];
  const { content, refusal, reasoning, reasoning_content, tool_calls } = choice?.delta ?? choice?.message ?? {};
  const parts = Array.isArray(content) ? content : [{ type: "text", text: content }];
  const finish = choice?.finish_reason || undefined;
  const gaveUp = GIVING_UP.includes(finish ?? "") && `its finish_reason is "${finish}"`;
  const error = parsed.data.error || choice?.error || x_groq?.error || (object === "error" && value) || gaveUp;
  return {
    // A server that sends both fields puts the same text in each.
    reasoning: reasoning || reasoning_content || textOf(parts, "reasoning"),
    reasoningField: reasoning ? "reasoning" : reasoning_content ? "reasoning_content" : undefined,
    content: textOf(parts, "text") + (refusal ?? ""),
    logprobs: choice?.logprobs?.content?.map((it) => ({ ...scored(it), top: it.top_logprobs?.map(scored) ?? [] })),
    calls: tool_calls ?? [],
    finish: error ? undefined : finish,
    report: reportOf(usage ?? x_groq?.usage ?? choice?.usage),
    failure: error ? failureOf(error, replica, status_code) : undefined,
  };
}

/** An event that is named `error` may hold anything. */
export function errorIn(data: string): unknown {
  const value = parseJson(data) ?? data;
  return z.object({ error: z.unknown() }).safeParse(value).data?.error ?? value;
}
