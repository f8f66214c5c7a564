import { readFileSync } from "node:fs";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decimalsBetween } from "../../src/grammar/json/decimals.ts";
import { object, SCHEMAS } from "./schemas.ts";
import { allowsBody, answering, bodiesOf, json, refusalOf, SEED } from "./support.ts";

const ajv = addFormats(new Ajv({ strict: false, logger: false }));

const { schema: pydanticSchema, values: pydanticValues } = JSON.parse(
  readFileSync(new URL("fixtures/pydantic.json", import.meta.url), "utf8"),
);

describe.each([...SCHEMAS, ["a pydantic model", pydanticSchema, pydanticValues]])("%s", (_, schema, values) => {
  test("every random walk parses and validates", async () => {
    const validate = ajv.compile(schema);
    const bodies = await bodiesOf(answering(json(schema)));
    expect(
      bodies.filter((body) => !validate(JSON.parse(body))),
      `seed ${SEED}`,
    ).toEqual([]);
  });

  test("valid values can be written, compact or indented", async () => {
    const grammar = answering(json(schema));
    for (const value of values) {
      expect(ajv.validate(schema, value)).toBe(true);
      for (const text of new Set([JSON.stringify(value), JSON.stringify(value, null, 2)])) {
        expect(await allowsBody(grammar, text), text).toBe(true);
      }
    }
  });
});

test.each([
  [{}, '{"a": 1, "b": [1, 2]}', true],
  [{}, '"\\u00e9\\/\\ud83d\\ude00"', true],
  [{}, "1e999", false],
  [{}, "01", false],
  [{}, "[1,]", false],
  [{}, "[\n\n1]", false],
  [{}, `[\n${" ".repeat(41)}1]`, false],
  [{}, '"a‹end›"', false],
  [{ type: "string", minLength: 2 }, '"\\ud83d\\ude00"', false],
  [{ type: "string", minLength: 70, maxLength: 200 }, `"${"x".repeat(69)}"`, false],
  [{ type: "string", minLength: 70, maxLength: 200 }, `"${"abc".repeat(67)}"`, false],
  [{ type: "string", pattern: "^.{2,30}$" }, `"${"abc".repeat(10)}é"`, false],
  [{ type: "string", pattern: "^.{2,30}$" }, '"a\u2028"', false],
  [{ type: "string", pattern: "^[a-z]{2,30}$" }, '"abC"', false],
  [{ type: "string", format: "uuid4" }, '"123e4567-e89b-42d3-a456-426614174000"', true],
  [{ type: "string", format: "uuid4" }, '"123e4567-e89b-12d3-a456-426614174000"', false],
  [object({ a: { not: {} } }, { required: [] }), '{"a":1}', false],
  [{ type: "string", format: "date" }, '"1900-02-29"', false],
  [{ type: "string", pattern: "^[\\w-.]+\\@$" }, '"a-.@"', true],
  [{ type: "number", exclusiveMaximum: 1 }, "0.99999999999999999", false],
  [{ type: "number", minimum: 1, exclusiveMinimum: true }, "1", false],
  [{ type: "array", items: [{ type: "null" }], additionalItems: false }, "[null,null]", false],
  [object({ a: { type: "null" } }, { additionalProperties: true }), '{"a":null,"a":1}', false],
  [object({ a: { type: "null" } }, { additionalProperties: true }), '{"a":null,"\\u0061":1}', false],
])("under %j, %j is allowed: %s", async (schema, text, expected) => {
  expect(await allowsBody(answering(json(schema)), text)).toBe(expected);
});

test("a range's digits are those of exactly the numbers in it", () => {
  const hundredths = fc.oneof(fc.integer({ min: -150, max: 150 }), fc.integer({ min: -200_000, max: 200_000 }));
  fc.assert(
    fc.property(hundredths, hundredths, hundredths, fc.constantFrom(0, 1, 2), (a, b, other, places) => {
      const [min, max] = [Math.min(a, b) / 100, Math.max(a, b) / 100];
      const range = new RegExp(`^(${decimalsBetween(min, max, places) ?? "none"})$`);
      for (const near of [a, b, other, (a + b) / 2].flatMap((it) =>
        [-100, -10, -1, 0, 1, 10, 100].map((by) => it + by),
      )) {
        const value = Number((near / 100).toFixed(places));
        expect(range.test(String(value)), `${value}`).toBe(min <= value && value <= max);
      }
    }),
  );
});

const nested = (depth) => Array.from({ length: depth }).reduce((items) => ({ type: "array", items }), {});

test.each([
  [{ not: { type: "null" } }, '"not" at #/properties/a '],
  [{ if: { type: "null" } }, '"if" at #/properties/a '],
  [{ type: "array", items: { uniqueItems: true } }, '"uniqueItems" at #/properties/a/items '],
  [{ patternProperties: { a: {} } }, '"patternProperties"'],
  [{ dependentRequired: { a: ["b"] } }, '"dependentRequired"'],
  [{ contains: {} }, '"contains"'],
  [{ minProperties: 2 }, '"minProperties"'],
  [{ type: "object", minProperties: 1, propertyNames: false }, 'with "propertyNames" at #/properties/a'],
  [{ multipleOf: 0.01 }, '"multipleOf"'],
  [{ format: "regex" }, '"format"'],
  [{ pattern: "a(?=b)" }, '"pattern" at #/properties/a: the lookahead'],
  [{ pattern: "(a)\\1" }, "backreference"],
  [{ pattern: "(" }, '"pattern"'],
  [{ pattern: "a[ab]{30}$" }, '"pattern" at #/properties/a: it needs too large'],
  [{ pattern: "(){999999999}" }, '"pattern"'],
  [{ oneOf: [{ type: "integer" }, { type: "number" }] }, '"oneOf"'],
  [{ oneOf: ["a", "b"].map((it) => ({ properties: { is: { const: it } }, required: ["is"] })) }, '"oneOf"'],
  [{ $ref: "other.json" }, '"$ref"'],
  [{ $ref: "#/$defs/missing" }, '"$ref"'],
  [{ $ref: "#/properties/a" }, '"$ref"'],
  [{ $ref: "#" }, '"$ref"'],
  [{ $id: "inner", items: { $ref: "#" } }, '"$id"'],
  [{ type: "text" }, '"type"'],
  [{ minLength: "3" }, '"minLength"'],
  [{ enum: [] }, '"enum"'],
  [{ type: "string", const: 1 }, '"const"'],
  [{ const: [1], minItems: 2 }, '"minItems"'],
  [{ type: "integer", minimum: 0.2, maximum: 0.8 }, '"minimum" at #/properties/a with "maximum"'],
  [{ type: "string", pattern: "^a$", minLength: 2 }, '"pattern"'],
  [{ type: "array", minItems: 2, maxItems: 1 }, '"minItems"'],
  [{ type: "object", required: ["b"], additionalProperties: false }, "#/properties/a/additionalProperties"],
  [{ allOf: Array(12).fill({ anyOf: [{ minimum: 1 }, { maximum: 9 }] }) }, '"anyOf"'],
  [nested(200), "nested too deeply"],
  [nested(1000), "nested too deeply"],
])("refusal %# says what and where", (schema, words) => {
  expect(refusalOf(() => answering(json(object({ a: schema }))))).toEqual({
    name: "RuntimeError",
    code: "invalid_value",
    param: "text.format.schema",
    message: expect.stringContaining(words),
  });
});
