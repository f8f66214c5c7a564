import type { RoundCounts, UpstreamOrigin } from "../../usage/counts.ts";
import type { Tokenizer } from "../tokenizer/tokenizer.ts";
import { hasOutput, type UpstreamChunk } from "./chunks.ts";
import type { UpstreamReply } from "./reply.ts";
import { mergeUsage, type UpstreamUsage } from "./report.ts";

/** Half of the interval at which the meter records a round's progress. */
const RECOUNT_MS: number = 250;

export const unknownCounts = (ownInputTokens: number, toolOutputTokens: number): RoundCounts => ({
  ...{ source: "unknown", inputTokens: 0, cachedTokens: null, outputTokens: 0, reasoningTokens: null, split: null },
  toolOutputTokens,
  own: { inputTokens: ownInputTokens, outputTokens: 0 },
});

/** The counts that a round is billed by: the provider's usage, or else our count of its text, or else unknown. */
export class ReplyCount {
  readonly #tokenizer: Tokenizer;
  readonly #reply: UpstreamReply;
  readonly #prompt: Pick<RoundCounts, "inputTokens" | "toolOutputTokens">;
  #report: UpstreamUsage | undefined;
  #origin: UpstreamOrigin | undefined;
  #outputChunks: number = 0;
  #own: { reasoning: number; other: number } = { reasoning: 0, other: 0 };
  /** How many characters of each text have been counted so far. */
  #lengths: number[] = [];
  #recountAtMs: number = -Infinity;
  #reasoningChunks: number = 0;

  constructor(
    tokenizer: Tokenizer,
    reply: UpstreamReply,
    prompt: Pick<RoundCounts, "inputTokens" | "toolOutputTokens">,
  ) {
    this.#tokenizer = tokenizer;
    this.#reply = reply;
    this.#prompt = prompt;
  }

  /** A tokenizer may skip a character, and the model still spent a token on it. */
  get ownOutputTokens(): number {
    return Math.max(this.#own.reasoning + this.#own.other, Math.min(this.#outputChunks, 1));
  }

  /** The most that is known to have been generated, while the stream goes on. */
  get tokensSoFar(): number {
    return Math.max(this.ownOutputTokens, this.#outputChunks, this.#report?.outputTokens ?? 0);
  }

  /** Our count lags behind the stream, but no chunk holds less than a token. */
  get reasoningTokens(): number {
    return this.#report?.reasoningTokens ?? Math.max(this.#own.reasoning, this.#reasoningChunks);
  }

  get counts(): RoundCounts {
    const { inputTokens, toolOutputTokens } = this.#prompt;
    const outputTokens = this.ownOutputTokens;
    const ours = { toolOutputTokens, split: null, own: { inputTokens, outputTokens }, origin: this.#origin };
    if (this.#report !== undefined) return { ...ours, source: "upstream", ...this.#report };
    if (this.#outputChunks === 0) return { ...unknownCounts(inputTokens, toolOutputTokens), origin: this.#origin };
    return { ...ours, ...ours.own, source: "retokenized", cachedTokens: null, reasoningTokens: this.#own.reasoning };
  }

  /** Call it with each chunk, after the chunk has been pushed to the reply. */
  note(chunk: UpstreamChunk, nowMs: number): void {
    this.#origin = chunk.origin ?? this.#origin;
    if (!hasOutput(chunk)) {
      this.#report = mergeUsage(this.#report, chunk.report);
      return;
    }
    this.#outputChunks += 1;
    if (chunk.reasoning !== "") this.#reasoningChunks += 1;
    // Earlier usage does not cover this text, and zeros sent with unfinished text are only placeholders.
    this.#report = chunk.finish || chunk.report?.outputTokens ? chunk.report : undefined;
    if (nowMs < this.#recountAtMs) return;
    this.#recountAtMs = nowMs + RECOUNT_MS;
    this.#countNew().catch(() => undefined); // `settle` reports the same error.
  }

  /** Each text is encoded whole, so the count does not depend on where chunks ended. */
  async settle(): Promise<void> {
    this.#own = await this.#count(this.#texts);
  }

  get #texts(): string[] {
    return [this.#reply.reasoning, this.#reply.content, ...this.#reply.otherTexts];
  }

  /** Keeps a running count in case the process dies in this round. The stream does not wait for it. */
  async #countNew(): Promise<void> {
    const [own, texts, lengths] = [this.#own, this.#texts, this.#lengths];
    this.#lengths = texts.map(({ length }) => length);
    const { reasoning, other } = await this.#count(texts.map((text, index) => text.slice(lengths[index])));
    own.reasoning += reasoning;
    own.other += other;
  }

  async #count([thought = "", ...rest]: readonly string[]): Promise<{ reasoning: number; other: number }> {
    const countText = async (text: string): Promise<number> =>
      text ? (await this.#tokenizer.encode([text])).length : 0;
    const [reasoning = 0, ...others] = await Promise.all([thought, ...rest].map(countText));
    return { reasoning, other: others.reduce((sum, size) => sum + size, 0) };
  }
}
