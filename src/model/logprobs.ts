import type { OutputEvent } from "../../harmony/message.ts";
import type { TokenScore } from "../engine/engine.ts";
import { spellToken, type Tokenizer } from "./tokenizer/tokenizer.ts";

export interface Alternative {
  readonly token: string;
  readonly bytes: number[];
  readonly logprob: number;
}

export interface Logprob extends Alternative {
  readonly top: readonly Alternative[];
}

export interface ScoredText {
  readonly type: "text";
  readonly delta: string;
  /** Of the tokens that the text came from, when they were asked for. */
  readonly logprobs?: readonly Logprob[];
}

export type ScoredEvent = Exclude<OutputEvent, { type: "text" }> | ScoredText;

/** The next tokens of a round whose prompt is scored: first the prompt's, and then every sampled one, text or not. */
export interface TokenScores {
  readonly type: "tokenScores";
  readonly isPrompt: boolean;
  /** The prompt's first token has no score, since nothing predicts it. */
  readonly tokens: readonly { readonly id: number; readonly score: TokenScore | undefined }[];
}

export const pairScores = (
  ids: readonly number[],
  scores: readonly (TokenScore | undefined)[],
  isPrompt: boolean,
): TokenScores => ({ type: "tokenScores", isPrompt, tokens: ids.map((id, at) => ({ id, score: scores[at] })) });

/** JSON has no infinity. OpenAI uses this logprob for a token whose probability is near zero. */
export const MIN_LOGPROB: number = -9999;

/** Attaches each token's logprob to the text event that holds its text, which may come some tokens later. */
export class LogprobTagger {
  readonly #tokenizer: Tokenizer;
  #pending: Logprob[] = [];
  #isFirstText: boolean = true;

  constructor(tokenizer: Tokenizer) {
    this.#tokenizer = tokenizer;
  }

  note(id: number, { logprob, top }: TokenScore): void {
    if (this.#tokenizer.bytesOf(id) === undefined) return;
    this.#pending.push({ ...this.#spell(id, logprob), top: top.map((it) => this.#spell(it.id, it.logprob)) });
  }

  tag(event: OutputEvent): ScoredEvent {
    if (event.type === "messageStart") this.#isFirstText = true;
    if (event.type !== "text") return event;
    const pending = this.#pending.splice(0);
    // Before a message's first text, the header's tokens are pending too.
    let first = this.#isFirstText ? pending.length : 0;
    for (let left = Buffer.byteLength(event.delta); left > 0 && first > 0; first -= 1)
      left -= (pending[first - 1] as Logprob).bytes.length;
    this.#isFirstText = false;
    return { ...event, logprobs: pending.slice(first) };
  }

  #spell(id: number, logprob: number): Alternative {
    const bytes = Buffer.from(spellToken(this.#tokenizer, id));
    return { token: bytes.toString(), bytes: [...bytes], logprob: Math.max(logprob, MIN_LOGPROB) };
  }
}
