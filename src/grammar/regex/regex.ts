/** xgrammar's own converter reads `é` as a byte, and would let `.` match a control token or a bare quote in JSON. */
import { type AST, RegExpParser } from "@eslint-community/regexpp";
import { errorMessage } from "../../errors.ts";
import { type Budget, RuleError, TooLarge } from "../refusal.ts";
import { type Automaton, intersect, subtract } from "./automaton.ts";
import { ALL_CHARACTERS } from "./char-set.ts";
import { atomToCharSet } from "./classes.ts";
import { buildDfa, type Pattern } from "./pattern.ts";

const MAX_SOURCE_LENGTH: number = 20_000;
const ANYTHING: Pattern = { kind: "repeat", part: { kind: "characters", set: ALL_CHARACTERS }, min: 0, max: Infinity };
/** Syntax that has another meaning without the `u` flag, so that parsing must not fall back to that mode. */
const NEEDS_UNICODE: RegExp =
  /\\(?![dDwWsSbBfnrtvx]|u(?![dD][89a-fA-F])[\da-fA-F]{4})\w|[\u{10000}-\u{10ffff}]|\[:\w+:\]/u;
/** Signs that people escape though the `u` flag forbids it, and two that would mislead `NEEDS_UNICODE`. */
const ESCAPED_SIGN: RegExp = /\\([ !"#%&',\-:;<=>@_`~\\{])/g;

interface Parsed {
  readonly alternatives: readonly AST.Alternative[];
  readonly flags: string;
}

/** Rust's `\x{41}`, Python's `(?P<name>` and `a{,2}`. Escapes and classes are matched so as to be passed over. */
function toJavaScript(source: string): string {
  const spelt = (code: string): string => (code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`);
  return source
    .replace(/\\(?:x\{([\da-fA-F]+)\}|.)/gs, (it, code?: string) => (code === undefined ? it : spelt(code)))
    .replace(/\\.|\[(?:\\.|[^\\\]])*\]|\(\?P<|\{,(?=\d+\})/gs, (it) =>
      it === "(?P<" ? "(?<" : it === "{," ? "{0," : it,
    )
    .replace(ESCAPED_SIGN, (_, sign: string) => `\\x${sign.charCodeAt(0).toString(16)}`);
}

/** Parses JavaScript's syntax, and those forms from other dialects that are errors under its `u` flag. */
function parse(written: string, givenFlags: string): Parsed {
  if (written.length > MAX_SOURCE_LENGTH) throw new TooLarge();
  const [prefix = "", inlineFlags = ""] = /^\(\?([is]+)\)/.exec(written) ?? [];
  const source = toJavaScript(written.slice(prefix.length));
  const flags = [...new Set(givenFlags + inlineFlags)].join("");
  const parser = new RegExpParser({ ecmaVersion: 2024 });
  let fault: unknown;
  for (const unicode of NEEDS_UNICODE.test(source) ? [true] : [true, false]) {
    try {
      const { alternatives } = parser.parsePattern(source, 0, source.length, { unicode });
      // The parser may know Unicode properties that this Node does not.
      return { alternatives, flags: new RegExp(source, unicode ? `${flags}u` : flags).flags };
    } catch (error) {
      fault ??= error;
    }
  }
  throw new RuleError(
    `it is not a valid regular expression (${errorMessage(fault).split(": ").at(-1)})`,
    "Correct it.",
  );
}

function translate(node: AST.Element | AST.Alternative, flags: string, budget: Budget, depth: number = 0): Pattern {
  if (depth > 200) throw new TooLarge();
  const inner = (part: AST.Element | AST.Alternative): Pattern => translate(part, flags, budget, depth + 1);
  switch (node.type) {
    case "Alternative":
      return { kind: "sequence", parts: node.elements.map(inner) };
    case "Group":
    case "CapturingGroup":
      return { kind: "choice", parts: node.alternatives.map(inner) };
    case "Quantifier":
      return { kind: "repeat", part: inner(node.element), min: node.min, max: node.max };
    case "Assertion":
      if (node.kind === "start" || node.kind === "end") return { kind: node.kind };
      throw new RuleError(`the ${node.kind === "word" ? "word boundary" : node.kind} ${node.raw} is not supported`);
    case "Backreference":
      throw new RuleError(`the backreference ${node.raw} is not supported`);
    default:
      return { kind: "characters", set: atomToCharSet(node, flags, budget) };
  }
}

export function parseRegex(source: string, givenFlags: string, budget: Budget): Pattern {
  const { alternatives, flags } = parse(source, givenFlags);
  return { kind: "choice", parts: alternatives.map((it) => translate(it, flags, budget)) };
}

/** The texts that match `source` as a whole, or with `anywhere`, those in which it is found. */
export function regexAutomaton(source: string, extent: "whole" | "anywhere", budget: Budget): Automaton {
  const { alternatives, flags } = parse(source, "");
  const margin = extent === "anywhere" ? [ANYTHING] : [];
  const choice = (some: readonly AST.Alternative[]): Pattern => ({
    kind: "choice",
    parts: some.map((it) => translate(it, flags, budget)),
  });
  const build = (...parts: Pattern[]): Automaton => buildDfa({ kind: "sequence", parts }, budget);

  // A lookahead straight after the opening ^ is just a second pattern for the same text. Zod's emails have had two.
  const [first, ...rest] = alternatives.length === 1 ? (alternatives[0]?.elements ?? []) : [];
  if (first?.raw !== "^") return build(...margin, choice(alternatives), ...margin);
  const lookaheads: AST.LookaheadAssertion[] = [];
  for (const element of rest) {
    if (element.type !== "Assertion" || element.kind !== "lookahead") break;
    lookaheads.push(element);
  }
  return lookaheads.reduce(
    (automaton, it) => (it.negate ? subtract : intersect)(automaton, build(choice(it.alternatives), ANYTHING), budget),
    build(...rest.slice(lookaheads.length).map((it) => translate(it, flags, budget)), ...margin),
  );
}
