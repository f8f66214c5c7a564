import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import fc from "fast-check";
import { expect, test } from "vitest";
import { answering, bodiesOf, json, refusalOf, SEED, WALKS } from "./support.ts";

const count = fc.nat(3);
const bound = fc.integer({ min: -60, max: 60 }).map((quarters) => quarters / 4);
const name = fc.constantFrom("a", "b", "ab", "é");
const VALUES = [null, true, 0, 3, 2.5, "", "a", "ab", "é", [], [1], {}, { a: 1 }];
const value = fc.constantFrom(...VALUES);
const type = fc.constantFrom("object", "array", "string", "number", "integer", "boolean", "null");

/** Keywords in any mix, since the faults are where they meet. */
const { schema } = fc.letrec((tie) => {
  const inner = fc.oneof({ maxDepth: 2, depthIdentifier: "schema" }, tie("leaf"), tie("schema"));
  const some = fc.array(inner, { minLength: 1, maxLength: 2 });
  const entriesOf = (keywords) => Object.entries(keywords).map(([key, it]) => fc.tuple(fc.constant(key), it));
  const simple = entriesOf({
    type: fc.oneof(type, fc.uniqueArray(type, { minLength: 1, maxLength: 3 })),
    ...{ enum: fc.uniqueArray(value, { minLength: 1 }), const: value },
    ...{ minimum: bound, maximum: bound, exclusiveMinimum: bound, exclusiveMaximum: bound },
    multipleOf: fc.constantFrom(1, 2, 7),
    ...{ minLength: count, maxLength: count, minItems: count, maxItems: count },
    ...{ minProperties: fc.nat(1), maxProperties: count, required: fc.uniqueArray(name, { maxLength: 2 }) },
    pattern: fc.constantFrom("^a", "^[^a]?$", "^[aé]+$", "^.{0,26}$"),
    format: fc.constantFrom("date", "ipv4", "int32"),
    $ref: fc.constant("#/$defs/shared"),
  });
  const nesting = entriesOf({
    ...{ items: inner, prefixItems: some, anyOf: some, oneOf: some, allOf: some, propertyNames: tie("leaf") },
    properties: fc.dictionary(name, inner, { maxKeys: 3, noNullPrototype: true }),
    additionalProperties: fc.oneof(fc.boolean(), inner),
  });
  const mix = (entries, minLength) => fc.array(fc.oneof(...entries), { minLength, maxLength: 4 });
  return {
    leaf: fc.tuple(type, mix(simple, 0)).map(([type, more]) => ({ type, ...Object.fromEntries(more) })),
    schema: fc.tuple(mix(simple, 0), mix(nesting, 1)).map((parts) => Object.fromEntries(parts.flat())),
  };
});

test("a random schema is refused with a place in it, or else every walk under it validates", async () => {
  const ajv = addFormats(new Ajv({ strict: false, logger: false }));
  const $defs = { shared: { type: ["integer", "string", "object"], minimum: 2, maxLength: 2, required: ["a"] } };
  const samples = fc.sample(schema, { numRuns: 12 * WALKS, seed: SEED }).map((it) => ({ ...it, $defs }));
  let enforced = 0;
  for (const sample of samples) {
    const context = `seed ${SEED}: ${JSON.stringify(sample)}`;
    const validate = ajv.compile(sample);
    const refusal = refusalOf(() => answering(json(sample)));
    if (refusal !== undefined) {
      expect(refusal, context).toMatchObject({ code: "invalid_value", message: expect.stringMatching(/ #/) });
      if (refusal.message.includes("no value"))
        expect(
          VALUES.filter((it) => validate(it)),
          context,
        ).toEqual([]);
      continue;
    }
    enforced += 1;
    for (const body of await bodiesOf(answering(json(sample)), 5))
      expect(validate(JSON.parse(body)), `${context} allowed ${body}`).toBe(true);
  }
  // Many random mixes contradict themselves.
  expect(enforced).toBeGreaterThan(samples.length / 3);
});
