import type { Piece } from "../../harmony/tokens.ts";
import type { Guide } from "../engine/engine.ts";
import type { Tokenizer } from "../model/tokenizer/tokenizer.ts";
import { weighJson } from "../parse-json.ts";
import { startThread, type Thread } from "../thread.ts";
import { type Caller, THE_RUNTIME, ThreadPool } from "../thread-pool.ts";
import { type EbnfGuide, Guides } from "./matcher/guides.ts";
import type { TokenBytes } from "./matcher/thread.ts";
import { nameField, type RoundGrammar } from "./plan.ts";
import type { Dialect, Translation } from "./translator/translate.ts";
import type { TranslatorRequest } from "./translator/worker.ts";

const TRANSLATOR: string = "dist/src/grammar/translator/worker.js";
/** A plan with more JSON values may take seconds to translate. */
const LIGHT_VALUES: number = 300;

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

/** Turns rounds' grammars into token masks. Translating and matching both run in threads that keys share fairly. */
export class Grammars {
  readonly #tokenizer: GrammarTokenizer;
  readonly #guides: Guides;
  readonly #translators: ThreadPool<Thread<undefined>> = new ThreadPool({
    start: (role) => startThread<undefined>(TRANSLATOR, undefined, "server_error", role),
    maxThreads: 4,
  });
  /** The EBNF of grammars that `compile` has seen. */
  readonly #compiled: WeakMap<RoundGrammar, string> = new WeakMap();

  constructor(tokenizer: GrammarTokenizer) {
    this.#tokenizer = tokenizer;
    this.#guides = new Guides(tokenizer);
  }

  /** Rejects with a RuntimeError if it cannot be enforced. Returns the keywords that a lenient schema has lost. */
  async compile(grammar: RoundGrammar, caller: Caller = THE_RUNTIME): Promise<readonly string[]> {
    const { text: ebnf, unenforced } = await this.#translate(grammar, "xgrammar", caller, caller.signal);
    await this.#guides.compile({ ebnf, controls: grammar.controls }, caller);
    this.#compiled.set(grammar, ebnf);
    return unenforced;
  }

  guide(grammar: RoundGrammar, caller: Caller = THE_RUNTIME): Guide & { close(): void } {
    let opening: Promise<EbnfGuide> | undefined;
    let isClosed = false;
    /** Cached while the output follows it, or a long constant would be tokenized again at each of its tokens. */
    let forced: number[] = [];

    const open = async (): Promise<EbnfGuide> => {
      if (isClosed) throw new Error("The guide is closed.");
      const ebnf = this.#compiled.get(grammar) ?? (await this.#translate(grammar, "xgrammar", caller)).text;
      return this.#guides.guide({ ebnf, controls: grammar.controls }, caller);
    };

    return {
      param: nameField(grammar.plan),
      portable: async () => (await this.#translate(grammar, "portable", caller)).text,
      allowedAfter: async (id) => {
        opening ??= open();
        if (forced.shift() !== id) forced = [];
        return (await opening).allowedAfter(id);
      },
      forced: async () => {
        if (forced.length > 1 || isClosed) return forced;
        const text = await opening?.then((guide) => guide.forcedText()).catch(() => undefined);
        forced = text ? await this.#tokenizer.encode(splitForced(text, grammar), { caller }) : [];
        return forced;
      },
      close(): void {
        isClosed = true;
        opening?.then((guide) => guide.close()).catch(() => undefined);
      },
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.#translators.close(), this.#guides.close()]);
  }

  #translate(grammar: RoundGrammar, dialect: Dialect, caller: Caller, signal?: AbortSignal): Promise<Translation> {
    const request: TranslatorRequest = { grammar, dialect };
    const isHeavy = weighJson(grammar.plan, LIGHT_VALUES).values > LIGHT_VALUES;
    return this.#translators.run(caller, (thread) => thread.ask<Translation>(request), { signal, isHeavy });
  }
}
