/** Errors with which a provider refuses what the model wrote. They are the model's mistakes, not failures. */
import { z } from "zod";
import { readErrorMessage } from "../../engine/remote/failures.ts";
import { parseJson } from "../../parse-json.ts";

export interface Rejection {
  /** In the provider's words. */
  readonly reason: string;
  /** The refused output, if the provider quotes it. */
  readonly output: string;
}

const SIGNS: readonly RegExp[] = [
  // Groq and Cerebras
  /tool_use_failed|json_validate_failed|output_parse_failed|failed_generation/,
  // Ollama
  /error parsing tool call/,
  // llama.cpp
  /Failed to parse input at pos|model produced output that does not match/,
  // LM Studio
  /Failed to parse tool call:/,
  // Servers that parse with openai/harmony
  /HarmonyError|tokens remaining in message header|while expecting start token|Could not parse header/,
  // Gemini and Bedrock, also as a finish_reason
  /malformed_(?:function_call|tool_use|model_output)|invalid sequence as part of ToolUse/i,
];

const QUOTED = z.object({ failed_generation: z.string() });
const BODY = z.union([QUOTED, z.object({ error: QUOTED }).transform(({ error }) => error)]);
/** OpenRouter passes on the error of the provider behind it as text. */
const WRAPPED = z.object({ error: z.object({ metadata: z.object({ raw: z.string() }) }) });

/** `body` is an error as the provider sent it, without the key. */
export function findRejection(body: string): Rejection | undefined {
  if (!SIGNS.some((sign) => sign.test(body))) return undefined;
  const own = WRAPPED.safeParse(parseJson(body)).data?.error.metadata.raw ?? body;
  return { reason: readErrorMessage(own), output: BODY.safeParse(parseJson(own)).data?.failed_generation ?? "" };
}

const CALL = z.object({ name: z.string().min(1), arguments: z.unknown() });

/** The call that the refused output was meant to be, if that can be read. */
export function readRejectedCall({ output }: Rejection): { name: string; arguments: string } | undefined {
  const call = CALL.safeParse(parseJson(output)).data;
  if (call === undefined) return undefined;
  const text = typeof call.arguments === "string" ? call.arguments : JSON.stringify(call.arguments ?? {});
  return { name: call.name, arguments: text };
}
