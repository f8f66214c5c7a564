import { createHash } from "node:crypto";
import { recipientOf, type ServerCallee } from "../model/conversation.ts";
import type { Circle } from "./forced-answer.ts";

/** Rounds in a row that bring nothing new. In recorded runs that come to a right answer, there are two at most. */
const WARN_AFTER_ROUNDS: number = 3;
const END_AFTER_ROUNDS: number = 5;
/** Shorter reasoning, such as "Open that file.", comes again and again in honest work. */
const LEAST_TELLING_REASONING: number = 200;
/** What differs in a result though nothing else does: the browser's cursor, a traceback's cell, an object's address. */
const COUNTERS: RegExp = /^\[\d+\]|<cell \d+>| at 0x[\da-f]+/g;

export interface Circling {
  readonly circle: Circle;
  readonly action: "warn" | "end";
}

/** A call that was made, and what led to it. */
export interface ToolStep {
  readonly reasoning: string;
  readonly callee: ServerCallee;
  readonly input: string;
  readonly result: string;
}

/** Watches one answer's rounds for a model that goes in circles. It is warned first, and stopped only if it goes on. */
export class CircleWatch {
  /** Digests, so that a long run's calls are not held twice. */
  readonly #seen: Set<string> = new Set();
  #idleRounds: number = 0;
  #wasWarnedOfLoop: boolean = false;

  /** After a call that could not be made. */
  noteMistake(): Circling | undefined {
    return this.#noteIdleRound("repeated_mistake");
  }

  /** Any earlier step counts, and not only the last, since a circle may have several calls in it. */
  noteStep({ reasoning, callee, input, result }: ToolStep): Circling | undefined {
    const isOldCall = this.#remember([recipientOf(callee), input.trim(), result.replace(COUNTERS, "")]);
    const isOldReasoning = reasoning.length >= LEAST_TELLING_REASONING && this.#remember([reasoning]);
    if (isOldCall) return this.#noteIdleRound("repeated_call");
    if (isOldReasoning) return this.#noteIdleRound("repeated_reasoning");
    this.#idleRounds = 0;
    this.#wasWarnedOfLoop = false;
    return undefined;
  }

  /** After a round that was interrupted in a loop. Each costs thousands of tokens, so there is one warning. */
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

  /** Gives whether these texts had been seen before. */
  #remember(texts: readonly string[]): boolean {
    const digest = createHash("sha256").update(JSON.stringify(texts)).digest("base64");
    const wasSeen = this.#seen.has(digest);
    this.#seen.add(digest);
    return wasSeen;
  }
}

/** A sentence or a line. Text without either is cut at this length, so that it has units too. */
const LONGEST_PIECE: number = 64;
const PIECE_ENDS: string = ".!?\n";
/** Honest reasoning quotes its own code and data again, sometimes more than once. */
const HONEST_SIGHTINGS: number = 4;
const LOOP_CHARACTERS: number = 2000;

/** Finds a round's reasoning stuck in a loop: a long stretch in which every sentence has come many times, in any order. */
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
