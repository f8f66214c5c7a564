import { expect, test } from "vitest";
import { harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { formatUnenforced } from "../../src/grammar/json/relax.ts";
import { translateGrammar } from "../../src/grammar/translator/translate.ts";
import { allowsBody, answering, controlIds, json } from "./support.ts";

const around = (a) => ({ type: "object", properties: { a, n: { type: "integer" } }, required: ["a", "n"] });
const lenient = (schema) => ({ ...json(schema), isLenient: true });
const listUnenforced = (schema) =>
  translateGrammar(harmonyGrammar({ answer: lenient(schema), calls: [] }, controlIds)).unenforced;

test.each([
  ["uniqueItems", { type: "array", items: { type: "boolean" }, uniqueItems: true }, "[true,true]", "[1]"],
  ["not", { type: "string", not: { const: "x" } }, '"x"', "1"],
  ["oneOf", { oneOf: [{ type: "integer" }, { type: "number" }] }, "1", '"x"'],
  ["pattern", { type: "string", pattern: "(a)\\1", maxLength: 2 }, '"xy"', '"xyz"'],
  ["format", { type: "string", format: "regex" }, '"("', "1"],
  ["multipleOf", { type: "number", multipleOf: 0.01, minimum: 0 }, "0.005", "-1"],
  ["multipleOf", { type: "integer", multipleOf: 4001, minimum: 0 }, "5", "-1"],
  ["minProperties", { type: "object", minProperties: 2 }, "{}", "1"],
  [
    "patternProperties",
    { type: "object", patternProperties: { "^x": {} }, additionalProperties: false },
    '{"x":1}',
    "1",
  ],
  ["$ref", { type: "string", $ref: "other.json" }, '"x"', "1"],
  ["required", { type: "string", required: true }, '"x"', "1"],
])("%s is reported, and the rest enforced (%#)", async (keyword, a, allowed, forbidden) => {
  expect(() => answering(json(around(a)))).toThrow(`"${keyword}" at #/properties/a`);
  expect(listUnenforced(around(a))).toEqual([`${keyword} at #/properties/a`]);
  const grammar = answering(lenient(around(a)));
  expect(await allowsBody(grammar, `{"a":${allowed},"n":1}`)).toBe(true);
  expect(await allowsBody(grammar, `{"a":${forbidden},"n":1}`)).toBe(false);
  expect(await allowsBody(grammar, `{"a":${allowed},"n":"1"}`)).toBe(false);
});

test("each place is reported once, and a schema that no keyword is to blame for keeps its type", () => {
  const set = { $ref: "#/$defs/a~1set" };
  const schema = { properties: { a: set, b: set, c: { contains: {} } }, $defs: { "a/set": { uniqueItems: true } } };
  expect(listUnenforced(schema)).toEqual(["uniqueItems at #/$defs/a~1set", "contains at #/properties/c"]);
  expect(listUnenforced({ type: "object", $ref: "#" })).toEqual(["all but type at #"]);
  expect(listUnenforced(around({ type: "string" }))).toEqual([]);
});

test("a schema that no value satisfies is still refused", () => {
  expect(() => listUnenforced({ type: "string", minLength: 2, maxLength: 1 })).toThrow("no value");
});

test("a client's names stay text in the header", () => {
  expect(formatUnenforced(["not at #/properties/é,\r\n"])).toBe("not at #/properties/%C3%A9%2C%0D%0A");
  expect(formatUnenforced(Array(23).fill("if at #"))).toMatch(/^(if at #, ){20}3 more$/);
});
