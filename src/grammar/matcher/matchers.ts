import type { CompiledGrammar, GrammarCompiler, GrammarMatcher, TokenizerInfo } from "@mlc-ai/web-xgrammar";
import { LRUCache } from "lru-cache";
import { byteLevelSpelling } from "../../model/tokenizer/byte-level.ts";
import type { RoundGrammar } from "../plan.ts";
import { ForkingMatcher } from "./readers.ts";
import { type PackedVocabulary, TokenTable } from "./token-table.ts";
import { loadXgrammar, type Xgrammar } from "./xgrammar.ts";

const MAX_GRAMMARS: number = 32;
const MAX_CACHED_EBNF_LENGTH: number = 8_000_000;

/** Owns every object in xgrammar's WebAssembly memory, where nothing is freed unless it is disposed of. */
export class Matchers {
  readonly #xgrammar: Xgrammar;
  readonly #table: TokenTable;
  readonly #info: TokenizerInfo;
  readonly #compiler: GrammarCompiler;
  readonly #guides: Map<number, { readers: ForkingMatcher; controls: RoundGrammar["controls"] }> = new Map();
  /** A matcher holds a reference of its own, so eviction does not disturb it. */
  readonly #compiled: LRUCache<string, CompiledGrammar> = new LRUCache<string, CompiledGrammar>({
    max: MAX_GRAMMARS,
    maxSize: MAX_CACHED_EBNF_LENGTH,
    sizeCalculation: (_, ebnf) => ebnf.length,
    dispose: (grammar) => grammar.dispose(),
  });

  static async load(vocabulary: PackedVocabulary): Promise<Matchers> {
    const xgrammar = await loadXgrammar();
    const table = new TokenTable(vocabulary);
    // Byte-level spelling is the only way to give xgrammar a token that is not whole UTF-8. The last token is a dummy
    // stop token: our grammars have their own endings, and xgrammar would otherwise pick one by its name.
    const spelt = [...table.tokens().map(byteLevelSpelling), "stop"];
    const stopId = spelt.length - 1;
    const info = await xgrammar.TokenizerInfo.createTokenizerInfo(spelt, "byte_level", false, spelt.length, stopId);
    return new Matchers(xgrammar, table, info, await xgrammar.GrammarCompiler.createGrammarCompiler(info, false));
  }

  private constructor(xgrammar: Xgrammar, table: TokenTable, info: TokenizerInfo, compiler: GrammarCompiler) {
    this.#xgrammar = xgrammar;
    this.#table = table;
    this.#info = info;
    this.#compiler = compiler;
  }

  async compile(ebnf: string): Promise<CompiledGrammar> {
    const cached = this.#compiled.get(ebnf);
    if (cached !== undefined) return cached;
    // Avoids two leaks in xgrammar: a grammar that it parses itself, and the handle that `tokenizerInfo` returns.
    const parsed = await this.#xgrammar.Grammar.fromEBNF(ebnf);
    const grammar = await this.#compiler.compileGrammar(parsed);
    parsed.dispose();
    grammar.tokenizerInfo = (): TokenizerInfo => this.#info;
    this.#compiled.set(ebnf, grammar);
    return grammar;
  }

  async open(guide: number, { ebnf, controls }: RoundGrammar): Promise<void> {
    const newMatcher = async (): Promise<GrammarMatcher> =>
      this.#xgrammar.GrammarMatcher.createGrammarMatcher(await this.compile(ebnf));
    this.#guides.set(guide, { readers: new ForkingMatcher(await newMatcher(), newMatcher), controls });
  }

  /** The mask that follows `ids`. Undefined if the grammar does not allow them. */
  async advance(guide: number, ids: readonly number[]): Promise<Uint32Array<ArrayBuffer> | undefined> {
    const { readers, controls } = this.#guides.get(guide) ?? {};
    if (readers === undefined || controls === undefined) return undefined;
    for (const id of ids) if (!(await readers.take(this.#table.listReadings(id, controls)))) return undefined;
    return this.#table.toModelMask(await readers.mask(), controls);
  }

  /** Control tokens are spelt as the grammar spells them. */
  forced(guide: number): string {
    return this.#guides.get(guide)?.readers.forced() ?? "";
  }

  close(guide: number): void {
    this.#guides.get(guide)?.readers.close();
    this.#guides.delete(guide);
  }
}
