import type { RunEvent } from "../../agent/events.ts";
import type { Logprob } from "../../model/logprobs.ts";
import { type FinishReason, toFinishReason } from "../run/choice-stream.ts";

interface Logprobs {
  readonly tokens: string[];
  readonly token_logprobs: number[];
  readonly top_logprobs: Record<string, number>[];
  readonly text_offset: number[];
}

/** A chunk's choice and a whole one have the same shape. */
export interface TextChoice {
  readonly index: number;
  text: string;
  logprobs: Logprobs | null;
  finish_reason: FinishReason | null;
}

/** Encodes run events as Completions chunks. */
export class CompletionEncoder {
  readonly #echoPrompt: (choice: number) => string;
  #index: number = 0;
  /** The characters of this choice's text so far. */
  #offset: number = 0;

  constructor(echoOf: (choice: number) => string) {
    this.#echoPrompt = echoOf;
  }

  encode(event: RunEvent): TextChoice[] {
    const empty: TextChoice = { index: this.#index, text: "", logprobs: null, finish_reason: null };
    switch (event.type) {
      case "promptAdmitted": {
        const text = this.#echoPrompt(this.#index);
        return text === "" ? [] : [{ ...empty, text }];
      }
      case "text": {
        const logprobs = event.logprobs ? this.#toWireLogprobs(event.logprobs) : null;
        this.#offset += [...event.delta].length;
        return [{ ...empty, text: event.delta, logprobs }];
      }
      case "choiceEnd":
        this.#index += 1;
        this.#offset = 0;
        return [{ ...empty, finish_reason: toFinishReason(event.end) }];
      default:
        return [];
    }
  }

  /** Several tokens come together only when they share a character, so they share an offset too. */
  #toWireLogprobs(logprobs: readonly Logprob[]): Logprobs {
    return {
      tokens: logprobs.map(({ token }) => token),
      token_logprobs: logprobs.map(({ logprob }) => logprob),
      top_logprobs: logprobs.map((chosen) =>
        Object.fromEntries([...chosen.top, chosen].map(({ token, logprob }) => [token, logprob])),
      ),
      text_offset: logprobs.map(() => this.#offset),
    };
  }
}

export function foldText(choices: TextChoice[], chunk: TextChoice): void {
  choices[chunk.index] ??= { ...chunk, text: "", logprobs: null };
  const choice = choices[chunk.index] as TextChoice;
  choice.text += chunk.text;
  choice.finish_reason = chunk.finish_reason;
  if (chunk.logprobs === null) return;
  choice.logprobs ??= { tokens: [], token_logprobs: [], top_logprobs: [], text_offset: [] };
  choice.logprobs.tokens.push(...chunk.logprobs.tokens);
  choice.logprobs.token_logprobs.push(...chunk.logprobs.token_logprobs);
  choice.logprobs.top_logprobs.push(...chunk.logprobs.top_logprobs);
  choice.logprobs.text_offset.push(...chunk.logprobs.text_offset);
}
