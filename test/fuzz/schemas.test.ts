/** Tool schemas and grammars, on their way into a prompt and into a grammar. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { isJsonObject } from "../../harmony/message.ts";
import { O200K_CONTROL_IDS } from "../../harmony/tokens.ts";
import { harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { translateGrammar } from "../../src/grammar/translator/translate.ts";
import { NO_CONVERSATION } from "../../src/model/conversation.ts";
import { HarmonyFormat } from "../../src/model/formats/harmony/harmony-format.ts";
import { PATCH } from "../grammar/patch.ts";
import { SCHEMAS } from "../grammar/schemas.ts";
import { mutatedJson, splicedText, UNTIMED, unlessRefused } from "./mutations.ts";

const KEYWORDS =
  `type enum const properties required additionalProperties propertyNames items prefixItems $ref $id $defs
  anyOf oneOf allOf not nullable default title description examples format pattern multipleOf minimum maximum
  exclusiveMinimum minLength maxLength minItems maxItems minProperties maxProperties discriminator __proto__`.split(
    /\s+/,
  );
const VALUES = [
  "#",
  "#/properties",
  "#/%",
  "#/$defs/a",
  { $ref: "#" },
  [{ $ref: "#" }],
  "object",
  "array",
  "integer",
  3,
];
const SAMPLES = SCHEMAS.map(([, schema]) => JSON.parse(JSON.stringify(schema)));
const schemas = mutatedJson(SAMPLES, KEYWORDS, VALUES).filter(isJsonObject);

const format = new HarmonyFormat({ controlIds: O200K_CONTROL_IDS });
function promptOf(...schemas) {
  const functions = schemas.map((parameters, at) => ({ kind: "function", name: `tool${at}`, parameters }));
  return format.begin({ ...NO_CONVERSATION, functions }).pieces.join("");
}

const translate = (body, dialect) =>
  translateGrammar(harmonyGrammar({ answer: { ...body, param: "format" }, calls: [] }, O200K_CONTROL_IDS), dialect)
    .text;

async function expectWholeOrRefused(body) {
  const texts = await unlessRefused(() => ["xgrammar", "portable"].map((dialect) => translate(body, dialect)));
  for (const text of texts ?? []) {
    const defined = new Set(text.match(/^\S+(?= ::= .)/gm));
    const used = text.replace(/"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]/g, "").match(/[a-z][\w-]*/gi);
    expect(used.filter((name) => !defined.has(name))).toEqual([]);
  }
}

test("any schema is declared in the prompt, and is left unchanged", UNTIMED, () => {
  fc.assert(
    fc.property(schemas, (schema) => {
      const before = JSON.stringify(schema);
      expect(promptOf(schema)).toMatch(/type tool0 = \(_: .*\) => any;/s);
      expect(JSON.stringify(schema)).toBe(before);
    }),
  );
});

test("any schema becomes a grammar that defines every rule it uses, or is refused", UNTIMED, () =>
  fc.assert(fc.asyncProperty(schemas, (schema) => expectWholeOrRefused({ kind: "json", schema }))),
);

const SIGNS = [...'()[]{}|*+?^$\\/"~.-:\n', "{2,9}", "{0}", "~3..5", "(?=", "(?!", "\\b", "\\1", "\\u{110000}", "😀"];

test.each([
  ["regex", ["^(?:[a-f\\d]{2}:){5}\\w+$", "(yes|no|é+)\\s?[^,\\n]{1,9}", "^(?!\\.)(?=.*b)[ab.]+$"]],
  ["lark", [PATCH, 'start: sum\n?sum: N | sum ("+" | "-"i) N | "(" [sum] ")" ~ 2\nN: "0".."9"+\n%ignore " "']],
])("any %s becomes such a grammar, or is refused", UNTIMED, (kind, samples) =>
  fc.assert(fc.asyncProperty(splicedText(samples, SIGNS), (source) => expectWholeOrRefused({ kind, source }))),
);

const objectOf = (count, child) => ({
  type: "object",
  properties: Object.fromEntries(Array.from({ length: count }, (_, at) => [`p${at}`, child])),
});
/** Each of 16 definitions is `around` a reference to the next. */
const chained = (around) => ({
  $ref: "#/$defs/0",
  $defs: { ...Array.from({ length: 16 }, (_, at) => around({ $ref: `#/$defs/${at + 1}` })) },
});

test("references that multiply share one allowance among all of a request's tools", () => {
  const schema = chained((next) => ({ ...objectOf(2, next), description: "word ".repeat(200) }));
  expect(promptOf(...Array(100).fill(schema)).length).toBeLessThan(10 * promptOf(schema).length);
});

test("references do not multiply a schema's depth, and with it the indent of every line", () => {
  const schema = chained((next) => Array.from({ length: 30 }).reduce((inner) => objectOf(1, inner), next));
  expect(promptOf(schema)).not.toContain(" ".repeat(4 * 64));
});

test.each([
  ["a long name above many properties", { properties: { ["a".repeat(100_000)]: objectOf(100, { type: "null" }) } }],
  [
    "many references to a definition with many keywords",
    { ...objectOf(1000, { $ref: "#/$defs/a" }), $defs: { a: objectOf(1000, 1).properties } },
  ],
])("work that grows faster than the schema is refused: %s", (_, schema) => {
  expect(() => translate({ kind: "json", schema })).toThrow(/too large a grammar/);
});
