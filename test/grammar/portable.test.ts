import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { describe, expect, test } from "vitest";
import { isLeftRecursive } from "../../src/engine/remote/llamacpp.ts";
import { answerGrammar, harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { templateGrammar } from "../../src/grammar/template-grammar.ts";
import { SCHEMAS } from "./schemas.ts";
import { controlIds, json, randomFrom, SEED, toPortable, WALKS } from "./support.ts";

const ajv = addFormats(new Ajv({ strict: false, logger: false }));

/** Reads GBNF into rules of names and of classes of code points. It shares no code with the product. */
function parsed(gbnf) {
  const ESCAPES = { n: 10, t: 9 };
  const codesIn = (text) =>
    text.match(/\\u.{4}|\\U.{8}|\\.|./gu)?.map((it) => {
      if (it === "-") return it;
      return it[0] === "\\" ? (ESCAPES[it[1]] ?? Number.parseInt(it.slice(2), 16)) : it.codePointAt(0);
    }) ?? [];
  function symbolsOf(term) {
    if (/^\w/.test(term)) return [term];
    const codes = codesIn(term.slice(1, -1));
    if (term[0] === '"') return codes.map((code) => [[code, code]]);
    const isLoose = (at) => ![codes[at], codes[at - 1]].includes("-");
    return [codes.flatMap((code, at) => (isLoose(at) ? [[code, codes[at + 1] === "-" ? codes[at + 2] : code]] : []))];
  }
  const rules = gbnf.split("\n").map((line) => line.split(" ::= "));
  const choicesOf = (body) => body.split(" | ").map((it) => it.match(/"[^"]*"|\[[^\]]*\]|\S+/g).flatMap(symbolsOf));
  return Object.fromEntries(rules.map(([name, body]) => [name, choicesOf(body)]));
}

function matches(rules, text) {
  const codes = Array.from(text, (it) => it.codePointAt(0));
  const known = new Map();
  function ends(symbol, at) {
    if (Array.isArray(symbol))
      return symbol.some(([low, high]) => low <= codes[at] && codes[at] <= high) ? [at + 1] : [];
    const through = (sequence) => sequence.reduce((starts, next) => starts.flatMap((it) => ends(next, it)), [at]);
    if (!known.has(`${symbol} ${at}`)) known.set(`${symbol} ${at}`, [...new Set(rules[symbol].flatMap(through))]);
    return known.get(`${symbol} ${at}`);
  }
  return ends("root", 0).includes(codes.length);
}

/** A random text of the grammar, whose characters lie at the ends of their ranges. Undefined if it grows too long. */
function derived(rules, random) {
  const pick = (list) => list[random(list.length)];
  const [stack, codes] = [["root"], []];
  while (stack.length > 0 && codes.length < 3000) {
    const symbol = stack.pop();
    if (Array.isArray(symbol)) codes.push(pick(pick(symbol)));
    else stack.push(...(random(2) === 0 ? rules[symbol][0] : pick(rules[symbol])).toReversed());
  }
  return stack.length > 0 ? undefined : String.fromCodePoint(...codes);
}

describe.each(SCHEMAS)("%s", (_, schema, values) => {
  test("valid values can be written, and whatever can be written is valid", () => {
    const gbnf = toPortable(answerGrammar(json(schema), controlIds));
    expect(isLeftRecursive(gbnf)).toBe(false);
    const rules = parsed(gbnf);
    expect(values.filter((value) => !matches(rules, JSON.stringify(value, null, 2)))).toEqual([]);
    const [validate, random] = [ajv.compile(schema), randomFrom(SEED)];
    const texts = Array.from({ length: 5 * WALKS }, () => derived(rules, random)).filter(Boolean);
    expect(texts.length).toBeGreaterThan(0);
    expect(
      texts.filter((text) => !text.isWellFormed() || !validate(JSON.parse(text))),
      `seed ${SEED}`,
    ).toEqual([]);
  });
});

const answer = json({ type: "integer" });
const call = { kind: "function", recipient: "functions.f", name: "f", body: json({ const: {} }) };

test.each([
  ["<|channel|>final<|message|>7", true],
  ["<|channel|>analysis<|message|>1 << 2 | é😀<<|end|><|start|>assistant<|channel|>final<|message|>7", true],
  ["<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}", true],
  ["<|channel|>final<|message|>7<|return|>", false],
  // The first answer must not pass as a part of the analysis.
  [
    "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>no<|end|><|start|>assistant<|channel|>final<|message|>7",
    false,
  ],
])("Harmony's %s: %s", (text, isAllowed) => {
  expect(matches(parsed(toPortable(harmonyGrammar({ answer, calls: [call] }, controlIds))), text)).toBe(isAllowed);
});

test("a template's tags are spelt out, and its thoughts may hold any character", () => {
  const vocabulary = { markers: new Map([["</think>", 1]]), stopIds: [2] };
  const rules = parsed(toPortable(templateGrammar({ answer, calls: [] }, vocabulary, "open")));
  expect(["é😀 <b></think>\n7", "a</think>b</think>7"].map((text) => matches(rules, text))).toEqual([true, false]);
});

test.each([
  ['start: "x" start | "y"', false],
  ['start: start "x" | "y"', true],
  ['start: gap other | "y"\ngap: " "?\nother: start "|"', true],
  ['start: ("a"? "b"?)*', true],
  ['start: ("[" | "\\"" | "é")* "]"', false],
])("whether %s is left-recursive: %s", (source, expected) => {
  expect(isLeftRecursive(toPortable(answerGrammar({ kind: "lark", source, param: "tools" }, controlIds)))).toBe(
    expected,
  );
});
