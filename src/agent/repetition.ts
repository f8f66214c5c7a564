import { createHash } from "node:crypto";
import { recipientOf, type ServerCallee } from "../model/conversation.ts";
import type { Circle } from "./forced-answer.ts";

/** Consecutive rounds without progress. Recorded runs that reach a right answer have two at most. */
const WARN_AFTER_ROUNDS: number = 3;
const END_AFTER_ROUNDS: number = 5;
/** Shorter reasoning, such as "Open that file.", also repeats in runs that make progress. */
const LEAST_TELLING_REASONING: number = 200;
/** Parts that vary between otherwise equal results: a browser cursor, a cell number, a memory address. */
const COUNTERS: RegExp = /^\[\d+\]|<cell \d+>| at 0x[\da-f]+/g;

export interface Circling {
  readonly circle: Circle;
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
export class CircleWatch {
  /** Hashes, so that a long run's calls are not held in memory twice. */
  readonly #seen: Set<string> = new Set();
  #idleRounds: number = 0;
  #wasWarnedOfLoop: boolean = false;

  /** Records a call that was invalid. */
  noteMistake(): Circling | undefined {
    return this.#noteIdleRound("repeated_mistake");
  }

  /** Compares with every earlier step, since a cycle may span several calls. */
  noteStep({ reasoning, callee, input, result }: ToolStep): Circling | undefined {
    const isOldCall = this.#remember([recipientOf(callee), input.trim(), result.replace(COUNTERS, "")]);
    const isOldReasoning = reasoning.length >= LEAST_TELLING_REASONING && this.#remember([reasoning]);
    if (isOldCall) return this.#noteIdleRound("repeated_call");
    if (isOldReasoning) return this.#noteIdleRound("repeated_reasoning");
    this.#idleRounds = 0;
    this.#wasWarnedOfLoop = false;
    return undefined;
  }

  /** Records a round that was interrupted for looping. Each costs thousands of tokens, so there is only one warning. */
  noteReasoningLoop(): Circling {
    const action = this.#wasWarnedOfLoop ? "end" : "warn";
    this.#wasWarnedOfLoop = true;
    return { circle: "repeated_reasoning", action };
  }

  #noteIdleRound(circle: Circle): Circling | undefined {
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
const LONGEST_PIECE: number = 64;
const PIECE_ENDS: string = ".!?\n";
/** Normal reasoning also repeats its own code and data a few times. */
const HONEST_SIGHTINGS: number = 4;
const LOOP_CHARACTERS: number = 2000;

/** Detects a loop in one round's reasoning: a long stretch of sentences that have each occurred many times. */
export class ReasoningLoopDetector {
  readonly #sightings: Map<string, number> = new Map();
  #piece: string = "";
  #repeatedCharacters: number = 0;

  get isLooping(): boolean {
    return this.#repeatedCharacters >= LOOP_CHARACTERS;
  }

  read(text: string): void {
    for (const character of text) {
      this.#piece += character;
      if (PIECE_ENDS.includes(character) || this.#piece.length >= LONGEST_PIECE) this.#endPiece();
    }
  }

  #endPiece(): void {
    const sightings = (this.#sightings.get(this.#piece) ?? 0) + 1;
    this.#sightings.set(this.#piece, sightings);
    this.#repeatedCharacters = sightings > HONEST_SIGHTINGS ? this.#repeatedCharacters + this.#piece.length : 0;
    this.#piece = "";
  }
}
