import { type Cuts, type Turn, takesJson } from "../conversation.ts";
import { clipMiddle, countWithin, isInstruction, isSummary, measureBytes } from "./steps.ts";

const RESULT_NOTE: string = "[This result is left out, to fit the context.]";
const REASONING_NOTE: string = "[Reasoning is left out here.]";
/** The least of the latest step that the model gets to read. */
const MIN_CLIPPED_CHARACTERS: number = 256;

const gapNote = (messages: number): string => `[Messages left out here, to fit the context: ${messages}.]`;
const GAP_BYTES: number = measureBytes([{ kind: "user", text: gapNote(100) }]);

interface Step {
  turns: readonly Turn[];
  bytes: number;
  /** How many messages were dropped just before it. */
  gap: number;
  isDropped: boolean;
}

const firstTurn = ({ turns }: Step): Turn => turns[0] as Turn;
const sumBytes = (steps: readonly Step[]): number => steps.reduce((sum, { bytes }) => sum + bytes, 0);
const isReasoning = (turn: Turn): boolean => turn.kind === "assistant" && turn.channel === "analysis";

/** A history that gives up what matters least: old results and reasoning, then old messages, but never its task. */
export class ShortenedHistory {
  bytes: number = 0;
  readonly #keepsFirstMessage: boolean;
  readonly #cuts: { -readonly [Kind in keyof Cuts]: number } = { toolResults: 0, reasoning: 0, messages: 0 };
  /** Turns that have been cut once, and must not be counted again. */
  readonly #shortened: WeakSet<Turn> = new WeakSet();
  #steps: Step[] = [];

  constructor(keepsFirstMessage: boolean) {
    this.#keepsFirstMessage = keepsFirstMessage;
  }

  get cuts(): Cuts {
    return { ...this.#cuts };
  }

  /** A gap's note is the assistant's, since many chat templates insist that the roles alternate. */
  get turns(): Turn[] {
    return this.#steps.flatMap(({ turns, gap }, index): readonly Turn[] => {
      if (gap === 0) return turns;
      const text = gapNote(gap);
      return [index === 0 ? { kind: "developer", text } : { kind: "assistant", channel: "commentary", text }, ...turns];
    });
  }

  push(turns: readonly Turn[]): void {
    const step: Step = { turns: [], bytes: 0, gap: 0, isDropped: false };
    this.#steps.push(step);
    this.#replace(step, turns);
  }

  /** Frees half of the room that `limitBytes` leaves beside what must be kept. The most recent quarter stays whole. */
  shrink(limitBytes: number): void {
    const pinned = this.#findPinned();
    const others = this.#steps.filter((step) => !pinned.has(step));
    const pinnedBytes = this.bytes - sumBytes(others);
    const roomBytes = Math.max(limitBytes - pinnedBytes, 0);
    const isOver = (): boolean => this.bytes > pinnedBytes + roomBytes / 2;
    const recentCount = countWithin(others.map(({ bytes }) => bytes).reverse(), roomBytes / 4);
    const old = others.slice(0, others.length - recentCount);

    for (const step of old) if (isOver()) this.#clear(step);
    // What the user wrote may keep the other quarter, since any of it may be the task.
    const instructions = this.#orderInstructions(old);
    let instructionBytes = sumBytes(instructions);
    for (const step of instructions) {
      if (!isOver() || instructionBytes <= roomBytes / 4) break;
      instructionBytes -= step.bytes;
      this.#drop(step);
    }
    for (const step of old) if (isOver() && !isInstruction(firstTurn(step))) this.#drop(step);
    this.#removeDropped();
    if (this.bytes > limitBytes) this.#clipLatest(limitBytes);
  }

  /** The user's first and last messages, a summary, and the latest step. */
  #findPinned(): Set<Step | undefined> {
    const asked = this.#steps.filter((step) => firstTurn(step).kind === "user" && !isSummary(firstTurn(step)));
    const summary = this.#steps.findLast((step) => isSummary(firstTurn(step)));
    return new Set([this.#keepsFirstMessage ? asked[0] : undefined, asked.at(-1), summary, this.#steps.at(-1)]);
  }

  /** Those that are said again later go first, such as "go on". Then the oldest go. */
  #orderInstructions(steps: readonly Step[]): Step[] {
    const latest = new Map(this.#steps.map((step) => [firstTurn(step).text, step]));
    const isRepeated = (step: Step): boolean => latest.get(firstTurn(step).text) !== step;
    const instructions = steps.filter((step) => isInstruction(firstTurn(step)));
    return [...instructions.filter(isRepeated), ...instructions.filter((step) => !isRepeated(step))];
  }

  #clear(step: Step): void {
    this.#rewrite(step, (turn) =>
      turn.kind === "result" ? RESULT_NOTE : isReasoning(turn) ? REASONING_NOTE : turn.text,
    );
  }

  #clipLatest(limitBytes: number): void {
    const step = this.#steps.at(-1);
    if (step === undefined) return;
    const share = (limitBytes - (this.bytes - step.bytes)) / step.bytes;
    const isAnswered = step.turns.length > 1;
    this.#rewrite(step, (turn) => {
      const clipped = clipMiddle(turn.text, Math.max(turn.text.length * share, MIN_CLIPPED_CHARACTERS));
      if (turn.kind !== "call") return turn.kind === "result" || turn.kind === "assistant" ? clipped : turn.text;
      // A call that is still to be made stays whole, and a provider takes only JSON as a function's arguments.
      return !isAnswered ? turn.text : takesJson(turn.callee) ? JSON.stringify({ shortened: clipped }) : clipped;
    });
  }

  /** A text is replaced only by a shorter one. */
  #rewrite(step: Step, shorten: (turn: Turn) => string): void {
    const turns = step.turns.map((turn) => {
      const text = shorten(turn);
      if (text.length >= turn.text.length) return turn;
      this.#count(turn);
      const shortened = { ...turn, text };
      this.#shortened.add(shortened);
      return shortened;
    });
    this.#replace(step, turns);
  }

  #drop(step: Step): void {
    if (step.isDropped) return;
    step.isDropped = true;
    this.bytes -= step.bytes;
    for (const turn of step.turns) this.#count(turn);
  }

  #count(turn: Turn): void {
    if (this.#shortened.has(turn)) return;
    this.#cuts[turn.kind === "result" ? "toolResults" : isReasoning(turn) ? "reasoning" : "messages"] += 1;
  }

  #removeDropped(): void {
    let gap = 0;
    for (const step of this.#steps) {
      step.gap += gap;
      gap = step.isDropped ? step.gap + step.turns.length : 0;
    }
    this.#steps = this.#steps.filter(({ isDropped }) => !isDropped);
  }

  /** An instruction may come to stand after a gap, so its size includes that note. */
  #replace(step: Step, turns: readonly Turn[]): void {
    const bytes = measureBytes(turns) + (isInstruction(turns[0] as Turn) ? GAP_BYTES : 0);
    this.bytes += bytes - step.bytes;
    step.turns = turns;
    step.bytes = bytes;
  }
}
