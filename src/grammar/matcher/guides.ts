import { errorMessage } from "../../errors.ts";
import { type Caller, THE_RUNTIME, ThreadPool } from "../../thread-pool.ts";
import type { EbnfGrammar } from "../plan.ts";
import { cannotEnforce } from "../refusal.ts";
import type { MatcherReply, MatcherRequest } from "./matchers.ts";
import { MatcherThread, MatcherTimeout, type TokenBytes } from "./thread.ts";

const MAX_EBNF_LENGTH: number = 2_000_000;
const DEADLINE_MS: number = 20_000;
/** A longer grammar may take seconds to compile. */
const LIGHT_EBNF_LENGTH: number = 200_000;

const isHeavy = ({ ebnf }: EbnfGrammar): boolean => ebnf.length > LIGHT_EBNF_LENGTH;

/** Follows one output through its grammar. */
export interface EbnfGuide {
  /** As in `Guide`. */
  allowedAfter(id: number | undefined): Promise<Uint32Array>;
  /** The text that must come next, with control tokens as the grammar spells them. Empty if none is known. */
  forcedText(): Promise<string>;
  close(): void;
}

function checkLength({ ebnf }: EbnfGrammar): void {
  if (ebnf.length > MAX_EBNF_LENGTH)
    throw cannotEnforce(`their grammar has ${ebnf.length} characters, and the limit is ${MAX_EBNF_LENGTH}`);
}

/** Turns EBNF into token masks, in threads that start on first use and are replaced when they die. */
export class Guides {
  /** Each thread takes 300 MB with gpt-oss's vocabulary. Two are enough that no one key holds up the others. */
  readonly #pool: ThreadPool<MatcherThread>;
  readonly #deadlineMs: number;
  #guidesMade: number = 0;
  #isClosed: boolean = false;

  constructor(tokenizer: TokenBytes, deadlineMs: number = DEADLINE_MS) {
    this.#pool = new ThreadPool({ start: (role) => MatcherThread.start(tokenizer, role), maxThreads: 2 });
    this.#deadlineMs = deadlineMs;
  }

  /** Rejects with a RuntimeError if xgrammar fails on the grammar or takes too long. */
  async compile(grammar: EbnfGrammar, caller: Caller = THE_RUNTIME): Promise<void> {
    checkLength(grammar);
    const request = { type: "compile", ebnf: grammar.ebnf } as const;
    await this.#pool.run(caller, (thread) => this.#ask(thread, request), {
      signal: caller.signal,
      isHeavy: isHeavy(grammar),
    });
  }

  guide(grammar: EbnfGrammar, caller: Caller = THE_RUNTIME): EbnfGuide {
    const guide = this.#guidesMade++;
    const history: number[] = [];
    /** How much of the history each thread has read. Another thread takes over when one is held or has died. */
    const readBy = new Map<MatcherThread, number>();
    let isClosed = false;

    const advance = async (thread: MatcherThread, id: number | undefined): Promise<Uint32Array> => {
      if (id !== undefined) history.push(id);
      if (!readBy.has(thread)) await this.#ask(thread, { type: "open", guide, grammar });
      const ids = history.slice(readBy.get(thread));
      readBy.set(thread, history.length);
      const mask = await this.#ask(thread, { type: "advance", guide, ids });
      if (typeof mask !== "object") throw new Error(`The grammar does not allow token ${id} here.`);
      return mask;
    };

    const readForced = async (thread: MatcherThread): Promise<MatcherReply> =>
      readBy.get(thread) === history.length ? this.#ask(thread, { type: "forced", guide }) : undefined;

    /** A thread that has died has freed everything. */
    const release = (): void => {
      for (const thread of readBy.keys()) this.#ask(thread, { type: "close", guide }).catch(() => undefined);
    };

    let latest: Promise<unknown> = Promise.resolve();
    const enqueue = async <T>(work: (thread: MatcherThread) => Promise<T>): Promise<T> => {
      if (isClosed) throw new Error("The guide is closed.");
      checkLength(grammar);
      // A reply that is already streaming goes before its key's grammars that wait to be compiled.
      const reply = this.#pool.run(caller, work, { isUrgent: true, isHeavy: isHeavy(grammar) });
      latest = reply;
      return reply;
    };

    return {
      allowedAfter: (id) => enqueue((thread) => advance(thread, id)),
      async forcedText(): Promise<string> {
        // If the thread has died, only this draft is lost: the next token starts a new thread.
        const text = await enqueue(readForced).catch(() => undefined);
        return typeof text === "string" ? text : "";
      },
      close(): void {
        if (!isClosed) latest.then(release, release);
        isClosed = true;
      },
    };
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#pool.close();
  }

  async #ask(thread: MatcherThread, request: MatcherRequest): Promise<MatcherReply> {
    try {
      return await thread.ask(request, this.#deadlineMs);
    } catch (error) {
      if (this.#isClosed) throw error;
      if (error instanceof MatcherTimeout)
        throw cannotEnforce(`xgrammar needs more than ${this.#deadlineMs} ms for them`);
      throw cannotEnforce(`xgrammar failed on them (${errorMessage(error)})`);
    }
  }
}
