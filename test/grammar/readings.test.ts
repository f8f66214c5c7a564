/** Where a standard, or another dialect, reads a schema or a grammar in a way that is easy to miss. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { Budget } from "../../src/grammar/refusal.ts";
import { acceptsText, minimize } from "../../src/grammar/regex/automaton.ts";
import { regexAutomaton } from "../../src/grammar/regex/regex.ts";
import { slowTest } from "../support/slow.ts";
import { allowsBody, answering, json, refusalOf } from "./support.ts";

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const regex = (source) => ({ kind: "regex", source, param: "tools[0].format" });
const lark = (source) => ({ kind: "lark", source, param: "tools[0].format" });
const integer = (more) => json({ type: "integer", ...more });
const tagged = (tag, more) => ({ type: "object", required: ["is"], properties: { is: tag }, ...more });

test.each([
  ["int64", integer({ format: "int64" }), ["-9223372036854774000"], ["9223372036854775808", "-9223372036854775809"]],
  ["a bound that a double rounds up", integer({ maximum: 2 ** 63 }), ["9223372036854774000"], ["9223372036854775900"]],
  ["a range of one large number", integer({ minimum: 1e18, maximum: 1e18 }), ["1000000000000000000"], ["1"]],
  ["multiples of 60", integer({ multipleOf: 60 }), ["0", "-120", "86400"], ["30", "100", "061"]],
  ["multiples of 1,000", integer({ multipleOf: 1000, minimum: 1 }), ["1000", "25000"], ["0", "2500", "-1000"]],
  ["a duration", json({ format: "duration" }), ['"P1Y0M2D"', '"PT1H2M"'], ['"P1Y2D"', '"PT1H2S"']],
  ["multiples of 24", integer({ multipleOf: 24 }), ["24", "120", "1008", "-3000"], ["12", "40", "1004", "2000"]],
  [
    "listed durations that skip a unit",
    json({ format: "duration", enum: ["P1Y2D", "PT1H2S", "P", "P1DT"] }),
    ['"P1Y2D"', '"PT1H2S"'],
    ['"P"', '"P1DT"'],
  ],
  ["escaped signs beside a code point", regex("[\\u4e00-\\u9fa5\\_]\\'\\@"), ["中'@", "_'@"], ["u'@"]],
  ["a backslash before a letter", regex("\\\\a[\\w-.]"), ["\\a-"], ["a-"]],
  ["Python's open count", regex("ba{,2}"), ["b", "baa"], ["baaa", "ba{,2}"]],
  ["an open count in a class, or escaped", regex("[\\w-.{,1}]\\{,2}"), ["{{,2}", ",{,2}"], ["{", "{{0,2}"]],
  ["Rust's code points", regex("[\\x{41}-\\x{43}]\\x{1F600}\\\\x{2}"), ["B😀\\xx"], ["x😀\\xx", "D😀\\xx"]],
  ["Lark's looser spellings", lark(`?!start: "a" \\ \n INT${"\n%import common.INT".repeat(2)}`), ["a12"], ["a"]],
  ["many keywords in any case", lark(`start: ${times(100, (at) => `"keyword${at}"i`).join("|")}`), ["KeyWord7"], ["k"]],
  ["values that each begin the next", json({ enum: times(400, (at) => "a".repeat(at)) }), ['""', '"aaa"'], ['"ab"']],
  ["a long oneOf of titled values", json({ oneOf: times(400, (at) => ({ const: at, title: "t" })) }), ["399"], ["400"]],
])("%s", async (_, body, valid, invalid) => {
  const grammar = answering(body);
  const allowed = [];
  for (const text of [...valid, ...invalid]) if (await allowsBody(grammar, text)) allowed.push(text);
  expect(allowed).toEqual(valid);
});

test("a long oneOf of tagged objects is taken", () => {
  expect(refusalOf(() => answering(json({ oneOf: times(400, (at) => tagged({ const: at })) })))).toBeUndefined();
});

slowTest.each([
  ["multiples of a large number", 20, (at) => ({ type: "integer", minimum: 0, maximum: 5000 + at, multipleOf: 997 })],
  ["ranges of int64", 120, (at) => ({ type: "integer", format: "int64", minimum: at })],
])("many different %s are taken", (_, count, make) => {
  expect(refusalOf(() => answering(json({ type: "array", prefixItems: times(count, make) })))).toBeUndefined();
});

test.each([
  ["a vast divisor", integer({ multipleOf: 1e308 }), "too large"],
  ["a divisor of 0", integer({ multipleOf: 0 }), "multipleOf"],
  ["a range of words", lark('start: "ab".."z"'), "range on line 1 needs one character"],
  ["a value in two cases", json({ oneOf: [{ enum: [1, 2] }, { const: 3 }, { const: 2 }] }), "cases 0 and 2"],
  ["a tag in two cases", json({ oneOf: [tagged({ enum: [1, 2] }), tagged({ const: 2 })] }), "cases 0 and 1"],
  ["an optional tag", json({ oneOf: [1, 2].map((it) => tagged({ const: it }, { required: [] })) }), "cases 0 and 1"],
  [
    "a long name in each of many cases",
    json({
      type: "object",
      required: ["n".repeat(2 ** 20)],
      additionalProperties: false,
      anyOf: times(20, (at) => ({ maxProperties: at + 1 })),
    }),
    "too large",
  ],
])("%s is refused", (_, body, words) => {
  expect(refusalOf(() => answering(body))?.message).toContain(words);
});

test("a minimal automaton matches the same texts", () => {
  const part = fc.constantFrom("a", "b", "[ab]", "a{0,3}", "(ab|b){1,2}", "b?", "|", "(a|bb){2}");
  const texts = fc.array(fc.string({ unit: fc.constantFrom("a", "b"), maxLength: 6 }), { minLength: 20 });
  fc.assert(
    fc.property(fc.string({ unit: part, maxLength: 5 }), texts, (source, samples) => {
      const automaton = minimize(regexAutomaton(source, "whole", new Budget()), new Budget());
      expect(samples.filter((it) => acceptsText(automaton, it) !== new RegExp(`^(${source})$`).test(it))).toEqual([]);
    }),
  );
});
