import PQueue from "p-queue";
import type { Piece } from "../../harmony/tokens.ts";
import type { Guide } from "../engine/engine.ts";
import { errorMessage, RuntimeError } from "../errors.ts";
import type { Tokenizer } from "../model/tokenizer/tokenizer.ts";
import type { MatcherReply } from "./matcher/matchers.ts";
import { MatcherThread, MatcherTimeout, type TokenBytes } from "./matcher/thread.ts";
import type { RoundGrammar } from "./plan.ts";

const MAX_EBNF_LENGTH: number = 2_000_000;
const DEADLINE_MS: number = 20_000;
/** A reply that is already streaming goes before the grammars that wait to be compiled. */
const STREAMING = { priority: 1 } as const;

const cannotEnforce = (why: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    problem: `The schemas and grammars of this request cannot be enforced: ${why}.`,
    remedy: "Use fewer or simpler ones.",
  });

type GrammarTokenizer = TokenBytes & Pick<Tokenizer, "encode">;

/** Splits forced text into pieces, up to the first U+FFFD, which marks a stand-in or an incomplete character. */
function splitForced(text: string, { controls }: RoundGrammar): Piece[] {
  const idByControl = new Map([...controls].map(([id, control]) => [control, id]));
  const pieces: Piece[] = [];
  for (const character of text.split("\ufffd")[0] ?? "") {
    const [control, last] = [idByControl.get(character), pieces.at(-1)];
    if (control === undefined && typeof last === "string") pieces[pieces.length - 1] = last + character;
    else pieces.push(control ?? character);
  }
  return pieces;
}

/** Turns grammars into token masks, in a thread that starts on first use and is replaced when it dies. */
export class Grammars {
  readonly #tokenizer: GrammarTokenizer;
  readonly #deadlineMs: number;
  /** Work is queued here and not in the thread, so that a deadline times and fails only the request at fault. */
  readonly #queue: PQueue = new PQueue({ concurrency: 1 });
  #thread: MatcherThread | undefined;
  #guidesMade: number = 0;
  #isClosed: boolean = false;

  constructor(tokenizer: GrammarTokenizer, deadlineMs: number = DEADLINE_MS) {
    this.#tokenizer = tokenizer;
    this.#deadlineMs = deadlineMs;
  }

  /** Rejects with a RuntimeError if xgrammar fails on the grammar or takes too long. */
  compile(grammar: RoundGrammar): Promise<void> {
    return this.#queue.add(async () => {
      const thread = await this.#threadFor(grammar);
      await thread.ask({ type: "compile", ebnf: grammar.ebnf }, this.#deadlineMs).catch((it) => this.#refuse(it));
    });
  }

  guide({ param, portable, ...grammar }: RoundGrammar): Guide & { close(): void } {
    const guide = this.#guidesMade++;
    // Replayed in a new thread if another request brings this one down.
    const history: number[] = [];
    let home: MatcherThread | undefined;
    let isClosed = false;
    /** Cached while the output follows it, or a long constant would be tokenized again at each of its tokens. */
    let forced: number[] = [];

    const advance = async (id: number | undefined): Promise<Uint32Array> => {
      const thread = await this.#threadFor(grammar);
      let ids = id === undefined ? [] : [id];
      history.push(...ids);
      if (forced.shift() !== id) forced = [];
      if (home !== thread) {
        await thread.ask({ type: "open", guide, grammar }, this.#deadlineMs).catch((it) => this.#refuse(it));
        [home, ids] = [thread, history];
      }
      const mask = await thread.ask({ type: "advance", guide, ids }, this.#deadlineMs).catch((it) => this.#refuse(it));
      if (typeof mask !== "object") throw new Error(`The grammar does not allow token ${id} here.`);
      return mask;
    };

    const spellForced = async (): Promise<number[]> => {
      if (forced.length > 1 || isClosed) return forced;
      const asking = async (): Promise<MatcherReply> => home?.ask({ type: "forced", guide }, this.#deadlineMs);
      // If the thread has died, only this draft is lost: the next token starts a new thread.
      const text = await this.#queue.add(asking, STREAMING).catch(() => undefined);
      forced = typeof text === "string" && text !== "" ? await this.#tokenizer.encode(splitForced(text, grammar)) : [];
      return forced;
    };

    const release = async (): Promise<void> => {
      // A thread that has died has freed everything.
      await home?.ask({ type: "close", guide }, this.#deadlineMs).catch(() => undefined);
    };

    return {
      param,
      portable,
      allowedAfter: (id) =>
        isClosed ? Promise.reject(new Error("The guide is closed.")) : this.#queue.add(() => advance(id), STREAMING),
      forced: spellForced,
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
      throw cannotEnforce(`their grammar has ${ebnf.length} characters, and the limit is ${MAX_EBNF_LENGTH}`);
    if (!this.#isClosed && !this.#thread?.isAlive) this.#thread = await MatcherThread.start(this.#tokenizer);
    if (this.#isClosed || this.#thread === undefined) throw new Error("The grammars are closed.");
    return this.#thread;
  }

  #refuse(error: unknown): never {
    if (this.#isClosed) throw error;
    if (error instanceof MatcherTimeout)
      throw cannotEnforce(`xgrammar needs more than ${this.#deadlineMs} ms for them`);
    throw cannotEnforce(`xgrammar failed on them (${errorMessage(error)})`);
  }
}
