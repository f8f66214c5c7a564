import { createRequire } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Library from "@mlc-ai/web-xgrammar";
import type { CompiledGrammar, GrammarMatcher, TokenizerInfo } from "@mlc-ai/web-xgrammar";
import { LRUCache } from "lru-cache";
import { byteLevelSpelling } from "../../model/tokenizer/byte-level.ts";
import type { EbnfGrammar } from "../plan.ts";
import { type PackedVocabulary, TokenTable } from "./token-table.ts";

/** For workers only: the package is UMD marked as ESM, so it needs CommonJS's variables, and exports to a global. */
export async function loadXgrammar(): Promise<typeof Library> {
  const require = createRequire(import.meta.url);
  const path = require.resolve("@mlc-ai/web-xgrammar");
  Object.assign(globalThis, { require, __filename: path, __dirname: dirname(path) });
  await import(pathToFileURL(path).href);
  return (globalThis as unknown as { xgrammar: typeof Library }).xgrammar;
}

const MAX_GRAMMARS: number = 32;
const MAX_CACHED_EBNF_LENGTH: number = 8_000_000;

/** One at a time, and each gets one reply. A first reply, to no request, says that the worker is ready. */
export type MatcherRequest =
  | { readonly type: "compile"; readonly ebnf: string }
  | { readonly type: "open"; readonly guide: number; readonly grammar: EbnfGrammar }
  | { readonly type: "advance"; readonly guide: number; readonly ids: readonly number[] }
  | { readonly type: "forced" | "close"; readonly guide: number };

/** Only `advance` has a mask, and only if the grammar allows its ids. Only `forced` has text. */
export type MatcherReply = Uint32Array<ArrayBuffer> | string | undefined;

/** Owns every object in xgrammar's WebAssembly memory, where nothing is freed unless it is disposed of. */
export async function loadMatchers(
  vocabulary: PackedVocabulary,
): Promise<(request: MatcherRequest) => Promise<MatcherReply>> {
  const xgrammar = await loadXgrammar();
  const table = new TokenTable(vocabulary);
  // Byte-level spelling is the only way to give xgrammar a token that is not whole UTF-8. The last token is a dummy
  // stop token: our grammars have their own endings, and xgrammar would otherwise pick one by its name.
  const spelt = [...table.tokens().map(byteLevelSpelling), "stop"];
  const stopId = spelt.length - 1;
  const info = await xgrammar.TokenizerInfo.createTokenizerInfo(spelt, "byte_level", false, spelt.length, stopId);
  const compiler = await xgrammar.GrammarCompiler.createGrammarCompiler(info, false);
  const guides = new Map<number, { readers: ForkingMatcher; controls: EbnfGrammar["controls"] }>();
  /** A matcher holds a reference of its own, so eviction does not disturb it. */
  const compiled = new LRUCache<string, CompiledGrammar>({
    max: MAX_GRAMMARS,
    maxSize: MAX_CACHED_EBNF_LENGTH,
    sizeCalculation: (_, ebnf) => ebnf.length,
    dispose: (grammar) => grammar.dispose(),
  });

  async function compile(ebnf: string): Promise<CompiledGrammar> {
    const cached = compiled.get(ebnf);
    if (cached !== undefined) return cached;
    // Avoids two leaks in xgrammar: a grammar that it parses itself, and the handle that `tokenizerInfo` returns.
    const parsed = await xgrammar.Grammar.fromEBNF(ebnf);
    const grammar = await compiler.compileGrammar(parsed);
    parsed.dispose();
    grammar.tokenizerInfo = (): TokenizerInfo => info;
    compiled.set(ebnf, grammar);
    return grammar;
  }

  async function open(guide: number, { ebnf, controls }: EbnfGrammar): Promise<void> {
    const newMatcher = async (): Promise<GrammarMatcher> =>
      xgrammar.GrammarMatcher.createGrammarMatcher(await compile(ebnf));
    guides.set(guide, { readers: new ForkingMatcher(await newMatcher(), newMatcher), controls });
  }

  /** The mask that follows `ids`. Undefined if the grammar does not allow them. */
  async function advance(guide: number, ids: readonly number[]): Promise<Uint32Array<ArrayBuffer> | undefined> {
    const { readers, controls } = guides.get(guide) ?? {};
    if (readers === undefined || controls === undefined) return undefined;
    for (const id of ids) if (!(await readers.take(table.listReadings(id, controls)))) return undefined;
    return table.toModelMask(await readers.mask(), controls);
  }

  return async (request) => {
    if (request.type === "advance") return advance(request.guide, request.ids);
    // Control tokens are spelt as the grammar spells them.
    if (request.type === "forced") return guides.get(request.guide)?.readers.forced() ?? "";
    if (request.type === "compile") await compile(request.ebnf);
    else if (request.type === "open") await open(request.guide, request.grammar);
    else {
      guides.get(request.guide)?.readers.close();
      guides.delete(request.guide);
    }
    return undefined;
  };
}

/** Forks never merge again, so a list of ambiguous strings would double their number with each item. */
const MAX_FORKS: number = 4;

interface Fork {
  readonly matcher: GrammarMatcher;
  readonly taken: number[];
}

/**
 * The matchers of one output. Where a token fits one case of the grammar as a stand-in and another as itself, the
 * matcher is forked for each reading, so that the model can still go either way.
 */
class ForkingMatcher {
  readonly #newMatcher: () => Promise<GrammarMatcher>;
  #forks: Fork[];

  constructor(first: GrammarMatcher, newMatcher: () => Promise<GrammarMatcher>) {
    this.#forks = [{ matcher: first, taken: [] }];
    this.#newMatcher = newMatcher;
  }

  /** Takes one token, given as all its readings. False if the grammar allows none of them. */
  async take(readings: readonly number[]): Promise<boolean> {
    const fitting = this.#forks.map(({ matcher }) => readings.filter((reading) => fits(matcher, reading)));
    let spare = MAX_FORKS - fitting.filter((some) => some.length > 0).length;
    const next: Fork[] = [];
    for (const [at, reader] of this.#forks.entries()) {
      const [first, ...others] = fitting[at] ?? [];
      for (const reading of others) {
        if (spare-- > 0)
          next.push(acceptAll({ matcher: await this.#newMatcher(), taken: [] }, [...reader.taken, reading]));
      }
      if (first === undefined) reader.matcher.dispose();
      else next.push(acceptAll(reader, [first]));
    }
    this.#forks = next;
    return next.length > 0;
  }

  /** The union of all the matchers' masks. */
  async mask(): Promise<Uint32Array> {
    const masks: Uint32Array[] = [];
    for (const { matcher } of this.#forks) masks.push(new Uint32Array((await matcher.getNextTokenBitmask()).buffer));
    return masks.reduce((all, mask) => all.map((word, at) => word | (mask[at] ?? 0)));
  }

  /** The text that must come next, according to the first matcher. */
  forced(): string {
    return this.#forks[0]?.matcher.findJumpForwardString() ?? "";
  }

  close(): void {
    for (const { matcher } of this.#forks.splice(0)) matcher.dispose();
  }
}

function fits(matcher: GrammarMatcher, reading: number): boolean {
  const isTaken = matcher.acceptToken(reading);
  if (isTaken) matcher.rollBack(1);
  return isTaken;
}

function acceptAll(reader: Fork, readings: readonly number[]): Fork {
  for (const reading of readings) {
    if (!reader.matcher.acceptToken(reading)) throw new Error("xgrammar refused a token that it had taken before.");
    reader.taken.push(reading);
  }
  return reader;
}
