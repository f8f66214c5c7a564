/** What Chat Completions and Completions share: streamed chunks of choices, their usage, and the unstreamed reply. */
import { z } from "zod";
import type { RunEnd, RunResult } from "../../agent/events.ts";
import type { RunUsage } from "../../usage/counts.ts";
import type { EventWithFiles } from "../files/output-files.ts";
import { ATTRIBUTION } from "./attribution.ts";
import { SAMPLING, stopSequences, unixSeconds } from "./decode/common-fields.ts";
import { endingFields, findFailure } from "./endings.ts";
import { type Exchange, SSE_DONE, SSE_KEEP_ALIVE, type UnstreamedReply } from "./exchange.ts";
import type { KeyScope } from "./scope.ts";
import { type StartOptions, startRun } from "./start-run.ts";
import { toRoundDetail, toWireUsage } from "./usage.ts";
import { type OpenAiError, openAiError } from "./wire-errors.ts";

const MAX_CHOICES: number = 128;

export const CHOICE_REQUEST = SAMPLING.extend({
  ...ATTRIBUTION.shape,
  n: z.int().min(1).max(MAX_CHOICES).nullish(),
  stop: stopSequences,
  max_tokens: z.int().min(1).nullish(),
  stream_options: z
    .object({ include_usage: z.boolean().nullish(), continuous_usage_stats: z.boolean().nullish() })
    .nullish(),
});

export type FinishReason = "stop" | "length" | "tool_calls" | "content_filter";

export function toFinishReason(end: RunEnd): FinishReason {
  if (end.reason === "limit" && end.limit === "filter") return "content_filter";
  return end.reason === "answered" ? "stop" : end.reason === "clientTool" ? "tool_calls" : "length";
}

/** How one of the two APIs writes a choice. */
export interface ChoiceFormat<Delta, Whole> {
  readonly objects: { readonly chunk: string; readonly whole: string };
  /** Each choice has an encoder of its own. */
  newEncoder(index: number): (event: EventWithFiles) => Delta[];
  /** Merges one delta into the choices of the unstreamed reply. */
  fold(choices: Whole[], delta: Delta): void;
}

export type ChoiceChunk<Delta> = { readonly choices: readonly Delta[]; readonly usage?: object | null } | OpenAiError;

const toChatUsage = ({ inputTokens, cachedTokens, outputTokens, reasoningTokens }: RunUsage): object => ({
  prompt_tokens: inputTokens,
  completion_tokens: outputTokens,
  total_tokens: inputTokens + outputTokens,
  prompt_tokens_details: { cached_tokens: cachedTokens },
  completion_tokens_details: { reasoning_tokens: reasoningTokens },
});

function usageChunk(result: RunResult): { choices: []; usage: object; round_details: object[]; cache_rule: string } {
  const { context_tokens, cost_pico_usd, rounds } = toWireUsage(result);
  const usage = { ...toChatUsage(result.usage), context_tokens, cost_pico_usd, rounds };
  return { choices: [], usage, round_details: result.rounds.map(toRoundDetail), cache_rule: result.cacheRule };
}

export async function streamChoices<Delta extends object, Whole>(
  scope: KeyScope,
  order: Omit<StartOptions<ChoiceChunk<Delta>>, "encoder" | "fields">,
  fields: z.output<typeof CHOICE_REQUEST>,
  format: ChoiceFormat<Delta, Whole>,
): Promise<Exchange<ChoiceChunk<Delta>>> {
  const { stream, stream_options: options } = fields;
  const isStreamed = stream === true;
  const isRunning = isStreamed && options?.continuous_usage_stats === true;
  const endsInUsage = !isStreamed || isRunning || options?.include_usage === true;
  let index = 0;
  let encodeChoice = format.newEncoder(index);
  // Clients that did not ask for usage expect a choice in every chunk, so a choice's last chunk waits for the receipt.
  const held: ChoiceChunk<Delta>[] = [];
  const encode = (event: EventWithFiles, run: { readonly usageSoFar: RunUsage }): ChoiceChunk<Delta>[] => {
    if (event.type === "runEnd") {
      const { end, receipt = null } = event.result;
      const problem = findFailure(end);
      // Clients stop reading at an error, so the usage comes before it.
      const last = [...(endsInUsage ? [usageChunk(event.result)] : held), ...(problem ? [openAiError(problem)] : [])];
      return last.map((chunk, at) => (at === 0 ? { ...chunk, receipt } : chunk));
    }
    const usage = isRunning ? toChatUsage(run.usageSoFar) : endsInUsage ? null : undefined;
    const earlier = held.splice(0);
    const deltas = encodeChoice(event);
    if (event.type !== "choiceEnd") return [...earlier, ...deltas.map((delta) => ({ choices: [delta], usage }))];
    encodeChoice = format.newEncoder(++index);
    const chunks = deltas.map((delta) => ({ choices: [{ ...delta, ...endingFields(event.end) }], usage }));
    if (!endsInUsage) held.push(...chunks.splice(-1));
    return [...earlier, ...chunks];
  };
  const { frames, failure, unenforced } = await startRun(scope, { ...order, fields, encoder: { encode } });
  const envelope = {
    id: order.id,
    object: format.objects.chunk,
    created: unixSeconds(scope.services.now()),
    model: order.model.name,
  };
  const opening = JSON.stringify(envelope).slice(0, -1);

  async function fold(): Promise<UnstreamedReply> {
    const choices: Whole[] = [];
    const ending = {};
    const add = (delta: Delta): void => {
      format.fold(choices, delta);
      const choice = choices.at(-1) ?? {};
      if ("incomplete_details" in delta) Object.assign(choice, { incomplete_details: delta.incomplete_details });
      if ("answer_forced" in delta) Object.assign(choice, { answer_forced: delta.answer_forced });
    };
    for await (const batch of frames) {
      for (const chunk of batch) {
        if ("error" in chunk || chunk.choices.length === 0) Object.assign(ending, chunk);
        else for (const delta of chunk.choices) add(delta);
      }
    }
    return { body: { ...envelope, object: format.objects.whole, ...ending, choices }, problem: failure() };
  }
  return {
    isStreamed,
    unenforced,
    frames,
    fold,
    textOf: (chunk) =>
      `data: ${"error" in chunk ? JSON.stringify(chunk) : `${opening},${JSON.stringify(chunk).slice(1)}`}\n\n`,
    keepAlive: SSE_KEEP_ALIVE,
    endMarker: SSE_DONE,
  };
}
