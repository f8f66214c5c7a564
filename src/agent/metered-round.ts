import { billedNameOf } from "../model/conversation.ts";
import type { RoundOrder, Stop } from "../model/transcript.ts";
import type { RoundUsage } from "../usage/counts.ts";
import type { RoundFacts } from "../usage/round-entry.ts";
import type { Choice } from "./choice.ts";
import type { Repair, RunEvent } from "./events.ts";
import type { RoundBook } from "./round-book.ts";
import type { RoundOutput } from "./round-output.ts";
import type { State } from "./transitions.ts";

/** One generation, which is open in the book. However `generate` ends, `settle` must follow. */
export class MeteredRound {
  readonly #choice: Choice;
  readonly #book: RoundBook;
  readonly #output: RoundOutput;
  /** What tells a client that the round is over. It waits until the round is durable. */
  readonly #closing: RunEvent[] = [];
  /** How the runtime steered this round, if it did. */
  readonly #steering: readonly Repair[];
  #isSettled: boolean = false;

  constructor(choice: Choice, book: RoundBook, output: RoundOutput, steering: Repair | undefined) {
    this.#steering = steering === undefined ? [] : [steering];
    this.#choice = choice;
    this.#book = book;
    this.#output = output;
  }

  /** From the prompt's admission until the book lists the round. */
  get unlistedUsage(): RoundUsage | undefined {
    return this.#isSettled ? undefined : this.#choice.usage;
  }

  async *generate(order: RoundOrder, signal: AbortSignal): AsyncGenerator<RunEvent, Stop> {
    const { transcript } = this.#choice;
    const events = transcript.generate(order, signal);
    let step = await events.next();
    for (; !step.done; step = await events.next()) {
      if (step.value.type === "promptAdmitted") {
        await this.#book.follow(() => this.#factsAs("interrupted"));
        yield step.value;
        continue;
      }
      for (const event of this.#output.read(step.value)) {
        if (this.#closing.length > 0 || (transcript.isOver && "complete" in event)) this.#closing.push(event);
        else yield event;
      }
    }
    if (step.value.by === "cut") signal.throwIfAborted();
    return step.value;
  }

  /** `next` is undefined after an error. A round that the engine never admitted cost nothing, and is not listed. */
  async *settle(next: State | undefined, isCancelled: boolean): AsyncGenerator<RunEvent> {
    const facts = this.#factsAs(next !== undefined ? "completed" : isCancelled ? "cancelled" : "failed");
    this.#isSettled = true;
    if (facts !== undefined) this.#choice.addRound(this.#book.list({ ...facts, ...this.#consequencesOf(next) }));
    try {
      await (next?.phase === "callingTool" ? this.#book.awaitTool() : this.#book.close());
    } catch (error) {
      yield* this.#closing.map((event) => ("complete" in event ? { ...event, complete: false } : event));
      throw error;
    }
    yield* this.#closing;
  }

  #factsAs(outcome: RoundFacts["outcome"]): RoundFacts | undefined {
    const usage = this.unlistedUsage;
    const { timing } = this.#choice.transcript;
    return usage && { ...usage, ...timing, outcome, repairs: this.#repairs, tool: null, toolCalls: 0, toolMs: null };
  }

  get #repairs(): Repair[] {
    return [...this.#steering, ...this.#output.repairs];
  }

  #consequencesOf(next: State | undefined): Pick<RoundFacts, "tool" | "repairs"> {
    const { call } = this.#output;
    const isPassedOn =
      next?.phase === "callingTool" || (next?.phase === "finished" && next.end.reason === "clientTool");
    const lacksAnswer = next?.phase === "generating" && next.followUp?.next === "answer" && next.cause === undefined;
    return {
      tool: isPassedOn && call?.callee ? billedNameOf(call.callee) : null,
      repairs: lacksAnswer ? [...this.#repairs, "missing_answer" satisfies Repair] : this.#repairs,
    };
  }
}
