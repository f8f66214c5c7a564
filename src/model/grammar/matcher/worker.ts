/** xgrammar is synchronous and can take seconds, so it has a thread of its own. Any error ends that thread. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import type { CompiledGrammar, GrammarCompiler, GrammarMatcher, TokenizerInfo } from "@mlc-ai/web-xgrammar";
import { LRUCache } from "lru-cache";
import type { RoundGrammar } from "../plan.ts";
import { TokenTable } from "./token-table.ts";
import { byteLevel, loadXgrammar, type Xgrammar } from "./xgrammar.ts";

/** One at a time, and each gets one reply. A first reply, to no request, says that the worker is ready. */
export type Request =
  | { readonly type: "compile"; readonly ebnf: string }
  | { readonly type: "open"; readonly guide: number; readonly grammar: RoundGrammar }
  | { readonly type: "advance"; readonly guide: number; readonly ids: readonly number[] }
  | { readonly type: "close"; readonly guide: number };

/** Only `advance` has a mask, and only if the grammar allows its ids. */
export type Reply = Uint32Array<ArrayBuffer> | undefined;

const MAX_GRAMMARS: number = 32;
const MAX_CACHED_EBNF_LENGTH: number = 8_000_000;

// The library prints its faults, which would land in the middle of a command's output.
console.log = console.error = (): void => {};

const port: MessagePort = parentPort as MessagePort;
const xgrammar: Xgrammar = await loadXgrammar();
const table: TokenTable = new TokenTable(workerData);
const info: TokenizerInfo = await describe(table.tokens());
const compiler: GrammarCompiler = await xgrammar.GrammarCompiler.createGrammarCompiler(info, false);
const guides: Map<number, { matcher: GrammarMatcher; controls: RoundGrammar["controls"] }> = new Map();
/** A matcher holds a reference of its own, so eviction does not disturb it. */
const compiled: LRUCache<string, CompiledGrammar> = new LRUCache<string, CompiledGrammar>({
  max: MAX_GRAMMARS,
  maxSize: MAX_CACHED_EBNF_LENGTH,
  sizeCalculation: (_, ebnf) => ebnf.length,
  dispose: (grammar) => grammar.dispose(),
});

/** Our grammars spell out their own endings. Without a stop token of its own, xgrammar would pick one by its name. */
function describe(tokens: readonly string[]): Promise<TokenizerInfo> {
  const spelt = [...tokens.map(byteLevel), "stop"];
  return xgrammar.TokenizerInfo.createTokenizerInfo(spelt, "byte_level", false, spelt.length, tokens.length);
}

async function compile(ebnf: string): Promise<CompiledGrammar> {
  const cached = compiled.get(ebnf);
  if (cached !== undefined) return cached;
  // The library frees neither a grammar that it parses itself, nor the handle that each new matcher gets from this method.
  const parsed = await xgrammar.Grammar.fromEBNF(ebnf);
  const grammar = await compiler.compileGrammar(parsed);
  parsed.dispose();
  grammar.tokenizerInfo = (): TokenizerInfo => info;
  compiled.set(ebnf, grammar);
  return grammar;
}

async function advance(guide: number, ids: readonly number[]): Promise<Reply> {
  const { matcher, controls } = guides.get(guide) ?? {};
  if (matcher === undefined || controls === undefined) return undefined;
  if (!ids.every((id) => table.readingsOf(id, controls).some((it) => matcher.acceptToken(it)))) return undefined;
  return table.maskOf(new Uint32Array((await matcher.getNextTokenBitmask()).buffer), controls);
}

async function answer(request: Request): Promise<Reply> {
  if (request.type === "advance") return advance(request.guide, request.ids);
  if (request.type === "compile") {
    await compile(request.ebnf);
  } else if (request.type === "open") {
    const matcher = await xgrammar.GrammarMatcher.createGrammarMatcher(await compile(request.grammar.ebnf));
    guides.set(request.guide, { matcher, controls: request.grammar.controls });
  } else {
    guides.get(request.guide)?.matcher.dispose();
    guides.delete(request.guide);
  }
  return undefined;
}

port.on("message", async (request: Request) => {
  const reply = await answer(request);
  port.postMessage(reply, reply === undefined ? [] : [reply.buffer]);
});
port.postMessage(undefined);
