import type { Cuts } from "../model/conversation.ts";
import { type RunUsage, runUsage } from "../usage/counts.ts";
import type { Choice } from "./choice.ts";
import type { RoundRecord, RunEvent } from "./events.ts";
import type { RunSetup } from "./request.ts";
import { Round, type RoundSetup } from "./round.ts";
import type { RunTools } from "./run-tools.ts";

type RoundOrder = Pick<RoundSetup, "request" | "choice" | "choiceIndex" | "isCompaction" | "queuedCallee">;

/** The rounds of one run. It opens each in the ledger, settles it however it ends, and adds them up. */
export class RunRounds {
  readonly settled: RoundRecord[] = [];
  /** Set when the first round has opened. Until then, a key's limits can still refuse the request with an error. */
  hasStarted: boolean = false;
  /** What the latest truncated prompt left out. */
  cuts: Cuts | undefined;
  /** For `runStart`. */
  unenforced: readonly string[] | undefined;
  readonly #setup: RunSetup;
  readonly #tools: RunTools;
  readonly #signal: AbortSignal;
  #open: Round | undefined;

  constructor(setup: RunSetup, tools: RunTools, signal: AbortSignal) {
    this.#setup = setup;
    this.#tools = tools;
    this.#signal = signal;
  }

  /** An approved call's round generates nothing. */
  get hasGenerated(): boolean {
    return this.settled.length > (this.#setup.request.approved === undefined ? 0 : 1);
  }

  /** Counts up to the token that produced the latest event. */
  get usage(): RunUsage {
    const current = this.#open?.usage;
    return runUsage(current === undefined ? this.settled : [...this.settled, current]);
  }

  async *run<Next>(
    order: RoundOrder,
    work: (round: Round) => AsyncGenerator<RunEvent, Next>,
  ): AsyncGenerator<RunEvent, Next> {
    const [tools, signal, earlierRounds] = [this.#tools, this.#signal, this.settled.length];
    const number = earlierRounds + (this.#setup.request.approved === undefined ? 1 : 0);
    const round = await Round.open({ ...this.#setup, ...order, tools, number, earlierRounds, signal });
    this.#open = round;
    if (!this.hasStarted) {
      this.hasStarted = true;
      yield { type: "runStart", unenforced: this.unenforced };
    }
    if (round === undefined) throw signal.reason;
    try {
      yield { type: "roundStart", number };
      signal.throwIfAborted();
      return yield* work(round);
    } finally {
      this.#open = undefined;
      this.#noteCuts(order.choice);
      yield* round.settle(this.settled);
    }
  }

  #noteCuts({ transcript }: Choice): void {
    this.cuts = transcript.conversation.cuts ?? this.cuts;
  }
}
