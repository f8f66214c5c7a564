import PQueue from "p-queue";
import type { Guide } from "../../engine/engine.ts";
import { messageOf, RuntimeError } from "../../errors.ts";
import { DeadlinePassed, MatcherThread, type TokenBytes } from "./matcher/thread.ts";
import type { RoundGrammar } from "./plan.ts";

const MAX_EBNF_LENGTH: number = 2_000_000;
const DEADLINE_MS: number = 20_000;
/** A reply that is already streaming goes before the grammars that wait to be compiled. */
const STREAMING = { priority: 1 } as const;

const refused = (why: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    problem: `The schemas and grammars of this request cannot be enforced: ${why}.`,
    remedy: "Use fewer or simpler ones.",
  });

/** Turns grammars into token masks, in a thread that starts on first use and is replaced when it dies. */
export class Grammars {
  readonly #tokenizer: TokenBytes;
  readonly #deadlineMs: number;
  /** Work waits here and not in the thread, so that a deadline counts, and fails, only the request at fault. */
  readonly #queue: PQueue = new PQueue({ concurrency: 1 });
  #thread: MatcherThread | undefined;
  #guidesMade: number = 0;
  #isClosed: boolean = false;

  constructor(tokenizer: TokenBytes, deadlineMs: number = DEADLINE_MS) {
    this.#tokenizer = tokenizer;
    this.#deadlineMs = deadlineMs;
  }

  /** Rejects with a RuntimeError if the grammar is too much for xgrammar. */
  compile(grammar: RoundGrammar): Promise<void> {
    return this.#queue.add(async () => {
      const thread = await this.#threadFor(grammar);
      await thread.ask({ type: "compile", ebnf: grammar.ebnf }, this.#deadlineMs).catch((it) => this.#refuse(it));
    });
  }

  guide(grammar: RoundGrammar): Guide & { close(): void } {
    const guide = this.#guidesMade++;
    // Kept so that the guide can carry on in a new thread, if another request brings this one down.
    const history: number[] = [];
    let home: MatcherThread | undefined;
    let isClosed = false;

    const advance = async (id: number | undefined): Promise<Uint32Array> => {
      const thread = await this.#threadFor(grammar);
      let ids = id === undefined ? [] : [id];
      history.push(...ids);
      if (home !== thread) {
        await thread.ask({ type: "open", guide, grammar }, this.#deadlineMs).catch((it) => this.#refuse(it));
        [home, ids] = [thread, history];
      }
      const mask = await thread.ask({ type: "advance", guide, ids }, this.#deadlineMs).catch((it) => this.#refuse(it));
      if (mask === undefined) throw new Error(`The grammar does not allow token ${id} here.`);
      return mask;
    };

    const release = async (): Promise<void> => {
      // A thread that has died has freed everything.
      await home?.ask({ type: "close", guide }, this.#deadlineMs).catch(() => undefined);
    };

    return {
      allowedAfter: (id) =>
        isClosed ? Promise.reject(new Error("The guide is closed.")) : this.#queue.add(() => advance(id), STREAMING),
      close: (): void => {
        if (!isClosed) void this.#queue.add(release, STREAMING);
        isClosed = true;
      },
    };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#stop();
    await this.#queue.onIdle();
    // A thread may have been starting.
    await this.#stop();
  }

  async #stop(): Promise<void> {
    await this.#thread?.stop(new Error("The grammars are closed."));
  }

  async #threadFor({ ebnf }: RoundGrammar): Promise<MatcherThread> {
    if (ebnf.length > MAX_EBNF_LENGTH)
      throw refused(`their grammar has ${ebnf.length} characters, and the limit is ${MAX_EBNF_LENGTH}`);
    if (!this.#isClosed && !this.#thread?.isAlive) this.#thread = await MatcherThread.start(this.#tokenizer);
    if (this.#isClosed || this.#thread === undefined) throw new Error("The grammars are closed.");
    return this.#thread;
  }

  #refuse(error: unknown): never {
    if (this.#isClosed) throw error;
    if (error instanceof DeadlinePassed) throw refused(`xgrammar needs more than ${this.#deadlineMs} ms for them`);
    throw refused(`xgrammar failed on them (${messageOf(error)})`);
  }
}
