import fc from "fast-check";
import { expect, test } from "vitest";
import { Budget } from "../../src/grammar/refusal.ts";
import { acceptsText } from "../../src/grammar/regex/automaton.ts";
import { regexAutomaton } from "../../src/grammar/regex/regex.ts";
import { PATCH } from "./patch.ts";
import { allowsBody, answering, bodiesOf, refusalOf, SEED } from "./support.ts";

const regex = (source) => answering({ kind: "regex", source, param: "tools[0].format" });
const lark = (source) => answering({ kind: "lark", source, param: "tools[0].format" });

test("an automaton matches what RegExp matches", () => {
  const { source } = fc.letrec((tie) => ({
    source: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom("a", "b", ".", "[^a]", "\\d", "\\S", "[é-😀]", "^", "$", ""),
      fc.tuple(tie("source"), fc.constantFrom("", "|"), tie("source")).map((parts) => parts.join("")),
      fc.tuple(tie("source"), fc.constantFrom("*", "+?", "?", "{2}", "{1,2}")).map(([it, count]) => `(${it})${count}`),
    ),
  }));
  const texts = fc.array(fc.string({ unit: fc.constantFrom("a", "b", "1", "\n", "😀"), maxLength: 4 }), {
    minLength: 20,
  });
  fc.assert(
    fc.property(source, texts, (pattern, samples) => {
      for (const [extent, written] of [
        ["anywhere", pattern],
        ["whole", `^(${pattern})$`],
      ]) {
        const automaton = regexAutomaton(pattern, extent, new Budget());
        expect(samples.filter((it) => acceptsText(automaton, it) !== new RegExp(written, "u").test(it))).toEqual([]);
      }
    }),
  );
});

test.each([
  ["\\d{3}-\\d{2}|none", /^(\d{3}-\d{2}|none)$/, "123-45"],
  ["[^a]{1,3}", /^[^a]{1,3}$/u, '"\n😀'],
  ["[\\u007e-\\u0801\\ud7fe-\\u{10041}]+", /^[\u007e-\u0801\ud7fe-\u{10041}]+$/u, "~é\u0801\u{10041}"],
  ["\\S{1,30}", /^\S{1,30}$/u, 'abc"\\É中文😀'],
  ["(?i)(?P<word>sé[^k])", /^sé[^k]$/iu, "SÉx"],
])("the whole body matches /%s/", async (source, expected, example) => {
  const grammar = regex(source);
  expect(
    (await bodiesOf(grammar)).filter((body) => !expected.test(body)),
    `seed ${SEED}`,
  ).toEqual([]);
  expect(await allowsBody(grammar, example)).toBe(true);
});

const CHANGE =
  /\*{3} (Add File: .+\n(\+.*\n)+|Delete File: .+\n|Update File: .+\n(\*{3} Move to: .+\n)?((@@( .+)?\n|[-+ ].*\n)+(\*{3} End of File\n)?)?)/;

const SUMS = `
// A comment, and one more:
?start: sum  # here
!sum: sum ("+" | "-") term
    | term
term: NUMBER | ["#"] NAME ~ 1..2 | "pi"i
NAME: _LETTER "_"?
_LETTER: "a".."c"
%import common.INT -> NUMBER
%import common (WS_INLINE, CR)
%ignore " "
`;
const TERM = "( *\\d+|( *#)?( *[a-c]_?){1,2}| *[pP][iI])";

test.each([
  [
    "a patch",
    PATCH,
    new RegExp(`^\\*{3} Begin Patch\\n(${CHANGE.source})+\\*{3} End Patch\\n?$`, "u"),
    '*** Begin Patch\n*** Update File: é.py\n@@ def f():\n-  "a"\n+\n*** Delete File: b\n*** End Patch',
  ],
  ["sums", SUMS, new RegExp(`^${TERM}( *[+-]${TERM})* *$`), "12 + #a_b-PI "],
])("a Lark grammar for %s yields only its language", async (_, source, expected, example) => {
  const grammar = lark(source);
  expect(
    (await bodiesOf(grammar)).filter((body) => !expected.test(body)),
    `seed ${SEED}`,
  ).toEqual([]);
  expect(await allowsBody(grammar, example)).toBe(true);
});

test.each([
  [regex, "(?<!a)b", "lookbehind"],
  [regex, "a\\b", "word boundary"],
  [regex, "\\x02", "matches no text"],
  [lark, 'start: "\\x02"', "matches no text"],
  [lark, "start: /a(?!b)/", "line 1: the lookahead"],
  [lark, "start: /a/x", "flag"],
  [lark, 'start: A\nA.2: "a"', "priority of A on line 2"],
  [lark, 'start: list{"a"}', "template"],
  [lark, "%declare A", "%declare"],
  [lark, "%import python.NAME", "%import"],
  [lark, "%import common.NOTHING", "common.NOTHING"],
  [lark, "start: other", "other on line 1 is not defined"],
  [lark, 'begin: "a"', "start"],
  [lark, 'start: ("a"', "where ) is due"],
  [lark, 'start: "a" start', "recurse without end"],
  [lark, 'start: A\nA: "a" A?', "A is recursive"],
])("raw refusal %# says what", (buildGrammar, source, words) => {
  expect(refusalOf(() => buildGrammar(source))).toMatchObject({
    code: "invalid_value",
    param: "tools[0].format",
    message: expect.stringContaining(words),
  });
});
