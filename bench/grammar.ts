/** On gpt-oss's vocabulary: the time to compile a round's grammar, and to get the mask for each token of a reply. */
import { z } from "zod";
import { harmonyGrammar } from "../src/grammar/harmony-grammar.ts";
import { Guides } from "../src/grammar/matcher/guides.ts";
import { translateGrammar } from "../src/grammar/translator/translate.ts";
import { harmonyEncoding } from "../src/model/formats/harmony/harmony-format.ts";
import { startTokenizer } from "../src/model/tokenizer/tokenizer.ts";
import { EDIT, PATCH } from "../test/grammar/patch.ts";

const tokenizer = await startTokenizer();
const { controlIds } = harmonyEncoding(tokenizer);
const { channel, message, constrain, end, start } = controlIds;
const grammars = new Guides(tokenizer);

const PROSE = "The harbour froze early that year, so the ferries stayed in and the post went round by the coast road. ";
const THOUGHT = [channel, "analysis", message, PROSE, end, start, "assistant"];
const json = (shape) => ({ kind: "json", schema: z.toJSONSchema(shape), param: "schema" });
const tool = (name, body) => ({ kind: "function", recipient: `functions.${name}`, name, body });
const answering = (shape, value) => [
  { answer: json(shape), calls: [] },
  [channel, "final", message, JSON.stringify(value, null, 2)],
];
const calling = (calls, input) => [
  { answer: { kind: "text" }, calls },
  [channel, `commentary to=${calls[0].recipient} `, constrain, "json", message, input],
];

const person = z.object({ name: z.string(), age: z.int(), roles: z.array(z.enum(["cook", "pilot"])), bio: z.string() });
const search = (at) => z.object({ [`query${at}`]: z.string(), limit: z.int().min(1).max(50), exact: z.boolean() });
const CASES = {
  "any JSON object": answering(z.looseObject({}), { a: [1, 2.5, { b: PROSE }], c: PROSE }),
  "four properties": answering(person, { name: "Ada Okoye", age: 41, roles: ["pilot"], bio: PROSE.repeat(2) }),
  "maxLength 500": answering(z.object({ text: z.string().max(500) }), { text: PROSE.repeat(4) }),
  "email, uuid, date-time": answering(z.object({ email: z.email(), id: z.uuid(), at: z.iso.datetime() }), {
    email: "ada.okoye@example.org",
    id: "123e4567-e89b-42d3-a456-426614174000",
    at: "2024-02-29T10:00:00Z",
  }),
  "pattern ^.{1,200}$": answering(z.object({ text: z.string().regex(/^.{1,200}$/) }), { text: PROSE }),
  "a URL with maxLength": answering(z.object({ link: z.url().max(2083) }), {
    link: "https://www.example.org/harbour/timetables/winter?route=coast&language=english",
  }),
  "a string of 20,000 characters": answering(z.object({ text: z.string() }), {
    text: PROSE.repeat(200).slice(0, 20_000),
  }),
  "an enum of 1,000 words": answering(z.enum(Array.from({ length: 1000 }, (_, at) => `port-${at * 37}`)), "port-3700"),
  "20 strict tools": calling(
    Array.from({ length: 20 }, (_, at) => tool(`search${at}`, json(search(at)))),
    JSON.stringify({ query0: PROSE, limit: 10, exact: false }),
  ),
  "a patch, in Lark": calling([tool("apply_patch", { kind: "lark", source: PATCH, param: "format" })], EDIT),
};

async function timed(work) {
  const started = performance.now();
  const result = await work();
  return [performance.now() - started, result];
}

const [startMs] = await timed(() => grammars.compile({ ebnf: 'root ::= "a"', controls: new Map() }));
const table = {};
for (const [name, [plan, body]] of Object.entries(CASES)) {
  const round = harmonyGrammar(plan, controlIds);
  const [translateMs, { text: ebnf }] = await timed(() => translateGrammar(round));
  const grammar = { ebnf, controls: round.controls };
  const [compileMs] = await timed(() => grammars.compile(grammar));
  const guide = grammars.guide(grammar);
  await guide.allowedAfter(undefined);
  const masksMs = async (pieces) => {
    const times = [];
    for (const id of await tokenizer.encode(pieces)) times.push((await timed(() => guide.allowedAfter(id)))[0]);
    return times.sort((a, b) => a - b);
  };
  const [thought, times] = [await masksMs(THOUGHT), await masksMs(body)];
  guide.close();
  const figures = {
    "translate ms": translateMs,
    "compile ms": compileMs,
    "analysis median": thought[thought.length >> 1],
    "body median": times[times.length >> 1],
    "body mean": times.reduce((sum, ms) => sum + ms) / times.length,
    "body worst": times.at(-1),
  };
  table[name] = Object.fromEntries(Object.entries(figures).map(([key, ms]) => [key, Number(ms.toPrecision(2))]));
}
console.log(`${tokenizer.size} tokens. The thread starts in ${startMs.toFixed(0)} ms. Masks are in ms a token.`);
console.table(table);
await Promise.all([grammars.close(), tokenizer.close()]);
