import fc from "fast-check";
import { expect, test } from "vitest";
import { answering, bytesOf, controlIds, encode, grammars, isAllowed, json, WALKS } from "./support.ts";

const MAX_BYTES = 12;

/** Every body that the masks allow, found a byte at a time. One that grows too long is given as far as it got. */
async function languageOf(grammar, ids = []) {
  const guide = grammars.guide(grammar);
  let mask = await guide.allowedAfter(undefined);
  for (const id of [...encode("‹channel›final‹message›"), ...ids]) mask = await guide.allowedAfter(id);
  guide.close();
  const found = isAllowed(mask, controlIds.return) || ids.length === MAX_BYTES ? [bytesOf(ids).toString()] : [];
  for (let byte = 0; byte < 256 && ids.length < MAX_BYTES; byte += 1)
    if (isAllowed(mask, byte)) found.push(...(await languageOf(grammar, [...ids, byte])));
  return found;
}

// In UTF-8, é shares its first byte with è and its last with ĩ.
const word = fc.string({ unit: fc.constantFrom("a", "b", "é", "è", "ĩ"), maxLength: 3 });
const examples = [[["ab", "a"]], [["é", "è", "ĩ"]], [["ĩ", "è", "é"]]];
const quote = (it) => `"${it}"`;

test.each([
  ["an enum", (words) => json({ enum: words })],
  ["an anyOf of constants", (words) => json({ anyOf: words.map((it) => ({ const: it })) })],
  ["a regular expression", (words) => ({ kind: "regex", source: words.map(quote).join("|") })],
  ["a Lark rule", (words) => ({ kind: "lark", source: `start: ${words.map((it) => `"\\"${it}\\""`).join(" | ")}` })],
])("%s allows its words and no others, however they overlap", async (_, ruleOf) => {
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(word, { minLength: 2, maxLength: 6 }), async (words) => {
      expect((await languageOf(answering(ruleOf(words)))).sort()).toEqual(words.map(quote).sort());
    }),
    { numRuns: 2 * WALKS, examples, endOnFailure: true },
  );
});
