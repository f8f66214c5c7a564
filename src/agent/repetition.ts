import { createHash } from "node:crypto";
import { type ServerCallee, toRecipient } from "../model/conversation.ts";
import type { RepetitionKind } from "./forced-answer.ts";

/** Consecutive rounds without progress. Recorded runs that reach a right answer have two at most. */
const WARN_AFTER_ROUNDS: number = 3;
const END_AFTER_ROUNDS: number = 5;
/** Shorter reasoning, such as "Open that file.", also repeats in runs that make progress. */
const MIN_REASONING_CHARACTERS: number = 200;
/** Parts that vary between otherwise equal results: a browser cursor, a cell number, a memory address. */
const VOLATILE_PARTS: RegExp = /^\[\d+\]|<cell \d+>| at 0x[\da-f]+/g;

export interface RepeatVerdict {
  readonly circle: RepetitionKind;
  readonly action: "warn" | "end";
}

/** An executed tool call, with the reasoning before it. */
export interface ToolStep {
  readonly reasoning: string;
  readonly callee: ServerCallee;
  readonly input: string;
  readonly result: string;
}

/** Detects a model that repeats itself across rounds. It is warned first, and made to answer if it continues. */
export class RepetitionDetector {
  /** Hashes, so that a long run's calls are not held in memory twice. */
  readonly #seen: Set<string> = new Set();
  #idleRounds: number = 0;
  #wasWarnedOfLoop: boolean = false;

  /** Records a call that was invalid. */
  noteMistake(): RepeatVerdict | undefined {
    return this.#noteIdleRound("repeated_mistake");
  }

  /** Compares with every earlier step, since a cycle may span several calls. */
  noteStep({ reasoning, callee, input, result }: ToolStep): RepeatVerdict | undefined {
    const isOldCall = this.#remember([toRecipient(callee), input.trim(), result.replace(VOLATILE_PARTS, "")]);
    const isOldReasoning = reasoning.length >= MIN_REASONING_CHARACTERS && this.#remember([reasoning]);
    if (isOldCall) return this.#noteIdleRound("repeated_call");
    if (isOldReasoning) return this.#noteIdleRound("repeated_reasoning");
    this.#idleRounds = 0;
    this.#wasWarnedOfLoop = false;
    return undefined;
  }

  /** Records a round that was interrupted for looping. Each costs thousands of tokens, so there is only one warning. */
  noteReasoningLoop(): RepeatVerdict {
    const action = this.#wasWarnedOfLoop ? "end" : "warn";
    this.#wasWarnedOfLoop = true;
    return { circle: "repeated_reasoning", action };
  }

  #noteIdleRound(circle: RepetitionKind): RepeatVerdict | undefined {
    this.#idleRounds += 1;
    if (this.#idleRounds < WARN_AFTER_ROUNDS) return undefined;
    return { circle, action: this.#idleRounds < END_AFTER_ROUNDS ? "warn" : "end" };
  }

  /** Returns whether these texts had been seen before. */
  #remember(texts: readonly string[]): boolean {
    const digest = createHash("sha256").update(JSON.stringify(texts)).digest("base64");
    const wasSeen = this.#seen.has(digest);
    this.#seen.add(digest);
    return wasSeen;
  }
}

/** Reasoning is compared by sentence or line. Longer stretches are split at this length. */
const MAX_PIECE_LENGTH: number = 64;
const PIECE_ENDS: string = ".!?\n";
/** Normal reasoning also repeats its own code and data a few times. */
const ALLOWED_REPEATS: number = 4;
const LOOP_CHARACTERS: number = 2000;

/** Detects a loop in one round's reasoning: a long stretch of sentences that have each occurred many times. */
export class ReasoningLoopDetector {
  readonly #occurrences: Map<string, number> = new Map();
  #piece: string = "";
  #repeatedCharacters: number = 0;

  get isLooping(): boolean {
    return this.#repeatedCharacters >= LOOP_CHARACTERS;
  }

  read(text: string): void {
    for (const character of text) {
      this.#piece += character;
      if (PIECE_ENDS.includes(character) || this.#piece.length >= MAX_PIECE_LENGTH) this.#endPiece();
    }
  }

  #endPiece(): void {
    const sightings = (this.#occurrences.get(this.#piece) ?? 0) + 1;
    this.#occurrences.set(this.#piece, sightings);
    this.#repeatedCharacters = sightings > ALLOWED_REPEATS ? this.#repeatedCharacters + this.#piece.length : 0;
    this.#piece = "";
  }
}
