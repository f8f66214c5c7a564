import { RuleError, TooLarge } from "../refusal.ts";
import { COMMON_TERMINALS } from "./common.ts";
import { type Token, tokenize, unquote } from "./tokens.ts";

export type Expression =
  | { readonly kind: "name"; readonly name: string; readonly line: number }
  | { readonly kind: "regex"; readonly source: string; readonly flags: string; readonly line: number }
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "sequence" | "choice"; readonly parts: readonly Expression[] }
  | { readonly kind: "repeat"; readonly part: Expression; readonly min: number; readonly max: number };

const MAX_DEPTH: number = 50;
const COUNTS: ReadonlyMap<string, { min: number; max: number }> = new Map([
  ["?", { min: 0, max: 1 }],
  ["*", { min: 0, max: Infinity }],
  ["+", { min: 1, max: Infinity }],
]);

const escaped = (text: string): string => Array.from(text, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`).join("");

/** Reads a Lark grammar. Aliases and the `?` and `!` before a rule shape only the parse tree, and are dropped. */
export class LarkGrammar {
  readonly definitions: Map<string, Expression> = new Map();
  readonly ignored: Expression[] = [];
  readonly #tokens: readonly Token[];
  #at: number = 0;

  constructor(source: string) {
    this.#tokens = tokenize(source);
    while (this.#at < this.#tokens.length) {
      if (this.#next.kind === "directive") this.#directive();
      else if (this.#next.kind !== "newline") this.#definition();
      this.#take("newline");
    }
  }

  get #next(): Token {
    return this.#tokens[this.#at] as Token;
  }

  #skip(mark: string): boolean {
    const isThere = this.#next.text === mark;
    if (isThere) this.#at += 1;
    return isThere;
  }

  #take(kind: Token["kind"], mark?: string): string {
    const { kind: found, text, line } = this.#next;
    if (text === "{") this.#refuse("a template");
    if (found !== kind || (mark !== undefined && text !== mark))
      throw new RuleError(
        `line ${line} has ${JSON.stringify(text)} where ${mark ?? `a ${kind}`} is due`,
        "Correct it.",
      );
    this.#at += 1;
    return text;
  }

  #refuse(what: string): never {
    throw new RuleError(`${what} on line ${this.#next.line} is not supported`, "Write the grammar without it.");
  }

  #define(name: string, expression: Expression): void {
    if (this.definitions.has(name)) throw new RuleError(`${name} is defined twice`, "Correct it.");
    this.definitions.set(name, expression);
  }

  #definition(): void {
    while (this.#skip("!") || this.#skip("?"));
    const name = this.#take("name");
    if (this.#skip(".")) this.#refuse(`the priority of ${name}`);
    this.#take("mark", ":");
    this.#define(name, this.#choice(0));
  }

  #directive(): void {
    const directive = this.#take("directive");
    if (directive === "%ignore") this.ignored.push(this.#choice(0));
    else if (directive !== "%import") this.#refuse(directive);
    else if (!this.#skip("common")) this.#refuse("%import from anywhere but common");
    else if (this.#skip(".")) this.#import();
    else {
      this.#take("mark", "(");
      do this.#import();
      while (this.#skip(","));
      this.#take("mark", ")");
    }
  }

  #import(): void {
    const name = this.#take("name");
    const source = COMMON_TERMINALS.get(name) ?? this.#refuse(`%import common.${name}`);
    const alias = this.#skip("->") ? this.#take("name") : name;
    const known = this.definitions.get(alias);
    // Lark lets an import be repeated.
    if (known?.kind !== "regex" || known.source !== source)
      this.#define(alias, { kind: "regex", source, flags: "", line: this.#next.line });
  }

  #choice(depth: number): Expression {
    if (depth > MAX_DEPTH) throw new TooLarge();
    const choices: Expression[] = [];
    do {
      const parts: Expression[] = [];
      while (!["\n", "|", ")", "]", "->"].includes(this.#next.text)) parts.push(this.#counted(this.#atom(depth)));
      if (this.#skip("->")) this.#take("name");
      choices.push({ kind: "sequence", parts });
    } while (this.#skip("|"));
    return { kind: "choice", parts: choices };
  }

  #counted(part: Expression): Expression {
    for (const [mark, count] of COUNTS) if (this.#skip(mark)) return { kind: "repeat", part, ...count };
    if (!this.#skip("~")) return part;
    const min = Number(this.#take("number"));
    const max = this.#skip("..") ? Number(this.#take("number")) : min;
    if (min < 0 || max < min || !Number.isSafeInteger(max)) this.#refuse(`the count ${min}..${max}`);
    return { kind: "repeat", part, min, max };
  }

  #atom(depth: number): Expression {
    const { kind, text, line } = this.#next;
    if (this.#skip("(") || this.#skip("[")) {
      const part = this.#choice(depth + 1);
      this.#take("mark", text === "(" ? ")" : "]");
      return text === "(" ? part : { kind: "repeat", part, min: 0, max: 1 };
    }
    if (kind === "directive") this.#refuse(text);
    if (kind === "regex") {
      const [source, flags] = [text.slice(1, text.lastIndexOf("/")), text.slice(text.lastIndexOf("/") + 1)];
      if (/[^isu]/.test(flags)) this.#refuse(`the flag in /…/${flags}`);
      this.#take("regex");
      return { kind: "regex", source, flags: flags.replaceAll("u", ""), line };
    }
    if (kind !== "string") return { kind: "name", name: this.#take("name"), line };
    const value = unquote(this.#take("string"));
    if (this.#skip("..")) {
      const ends = [value, unquote(this.#take("string"))];
      if (ends.some((end) => [...end].length !== 1))
        throw new RuleError(`the range on line ${line} needs one character at each end`, "Correct it.");
      return { kind: "regex", source: `[${ends.map(escaped).join("-")}]`, flags: "", line };
    }
    return text.endsWith("i")
      ? { kind: "regex", source: escaped(value), flags: "i", line }
      : { kind: "text", text: value };
  }
}
