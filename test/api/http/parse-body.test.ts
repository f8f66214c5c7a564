import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { parseBody } from "../../../src/api/http/parse-body.ts";
import { validateBody } from "../../../src/api/run/decode/fields.ts";
import { measureJson } from "../../../src/parse-json.ts";
import { ADD, answers, serveScript } from "../../support/scripted.ts";
import { RUNS } from "../../support/slow.ts";

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const gap = fc.constantFrom("", "", " ");
const key = fc.constantFrom('"a"', '"b"', '"1"', '"__proto__"', '"\\\\"', '"\\",]"');
/** Long enough for the small slices below to cut it, between any two of its characters or escapes. */
const longString = fc
  .array(fc.constantFrom("a", '\\"', "\\\\", "\\n", "\\u00e9", "😀", ",]"), { minLength: 100, maxLength: 400 })
  .map((all) => `"${all.join("")}"`);
const { value } = fc.letrec((tie) => ({
  value: fc
    .tuple(gap, fc.oneof({ maxDepth: 4 }, tie("leaf"), tie("list"), tie("object")), gap)
    .map((it) => it.join("")),
  leaf: fc.oneof(key, longString, fc.constantFrom("1", "null", "-0.5")),
  list: fc.array(tie("value"), { maxLength: 4 }).map((all) => `[${all}]`),
  object: fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map((all) => `{${all.map((it) => it.join(":"))}}`),
}));
/** One character is changed in half of them. */
const texts = fc
  .tuple(value, fc.nat(), fc.constantFrom("", ",", "[", "]", "{", "}", '"', "1", "[1,1]"), fc.nat(1), fc.boolean())
  .map(([text, at, put, cut, isChanged]) =>
    isChanged ? text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut) : text,
  );

test("however a text is sliced, it gives what JSON.parse does, or fails as it does", () =>
  fc.assert(
    fc.asyncProperty(texts, fc.nat(6), async (text, sliceValues) => {
      const settle = (parse) =>
        Promise.resolve()
          .then(parse)
          .then(JSON.stringify, ({ name }) => name);
      // A changed quote can turn a long string into a key, which is refused.
      fc.pre(!/"(?:[^"\\]|\\.){50,}" ?:/.test(text));
      let parts = 0;
      const expected = await settle(() => JSON.parse(text));
      expect(await settle(() => parseBody(text, (more) => (parts += more), sliceValues))).toBe(expected);
      if (expected !== "SyntaxError") expect(parts).toBe(measureJson(text).parts);
    }),
    { numRuns: 25 * RUNS },
  ));

test("an object, a key or a list that is too long is refused, with the limit", async () => {
  await expect(parseBody(`{${times(20_001, () => '"a":1')}}`, () => {})).rejects.toThrow("more than 20000 keys");
  await expect(parseBody(`{"${"a".repeat(1_100_000)}" :1}`, () => {})).rejects.toThrow("1000000 characters");
  await expect(parseBody(`[${"1,".repeat(1_000_000)}1]`, () => {})).rejects.toThrow("1000000 entries");
});

test("a list that is validated in slices keeps its order, and an error names its entry", async () => {
  const schema = z.object({ input: z.array(z.object({ n: z.int().transform((n) => -n) })).min(1) });
  const input = times(12_000, (at) => ({ n: at + 1 }));
  expect((await validateBody(schema, { input })).input.findIndex(({ n }, at) => n !== -at - 1)).toBe(-1);
  await expect(validateBody(schema, { input: [...input, { n: "x" }] })).rejects.toMatchObject({
    param: "input[12000].n",
  });
  await expect(validateBody(schema, { input: [{ n: 1, own: Array(60_000).fill(0) }] })).rejects.toThrow(
    /input\[0\].*60000/,
  );
});

test("what could never fit a context is refused before it is rendered", async () => {
  const { ask } = await serveScript([answers("ok")], { bodyMb: 4 });
  const refusal = (words) => ({ code: "context_length_exceeded", message: expect.stringContaining(words) });
  const input = times(10_001, () => ({ role: "user", content: "Hi" }));
  await expect(ask({ input })).rejects.toMatchObject(refusal("10001 messages"));
  const tools = [{ ...ADD, description: "a".repeat(2 ** 20) }];
  await expect(ask({ tools })).rejects.toMatchObject(refusal("1048576 characters"));
});
