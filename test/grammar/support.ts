import { uniformInt } from "pure-rand/distribution/uniformInt";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import { harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { Guides } from "../../src/grammar/matcher/guides.ts";
import { translateGrammar } from "../../src/grammar/translator/translate.ts";
import { RUNS } from "../support/slow.ts";

export const SEED = Number(process.env.TEST_SEED ?? 1);
export const WALKS = Math.ceil(RUNS / 20);

/** Every byte, and tokens that straddle what a grammar keeps apart. The last ones try to forge control tokens. */
const TOKENS = [
  ...Array.from({ length: 256 }, (_, byte) => Buffer.of(byte)),
  ...[
    '{"',
    '":',
    '":"',
    '": "',
    '","',
    '"}',
    '"]',
    '",',
    'a"',
    '"a',
    'b","c',
    '\\"',
    "\\n",
    "\\u00",
    "\\ud83d",
    "\\ude00",
  ]
    .concat(["ab", "abc", " the", "é", "中文", "😀", "\u2028", "00", "12", "999", ".5", "\n  ", "\n\n", "true", "null"])
    .concat(["<think>", "</think", "<tool_call", "><", "</", "<|end|>", "a\x02", "\x07\x06"])
    .map((text) => Buffer.from(text)),
  ...[[0xe4, 0xb8], [0xad, 0x61], [0x61, 0xf0, 0x9f], [0xf5, 0x22], [0xf6, 0xc3], [0xf7], [0xf9, 0x61]].map((bytes) =>
    Buffer.from(bytes),
  ),
];
const NAMES = ["start", "end", "message", "channel", "constrain", "return", "call", "reserved", "stop", "eos"];
const SPELLINGS = [...NAMES, "think", "/think", "tool_call", "/tool_call"].map((name) => `‹${name}›`);
export const idOf = (name) => TOKENS.length + SPELLINGS.indexOf(`‹${name}›`);
export const controlIds = Object.fromEntries(NAMES.slice(0, 7).map((name) => [name, idOf(name)]));
export const tiny = { size: TOKENS.length + SPELLINGS.length, bytesOf: (id) => TOKENS[id] };

export const grammars = new Guides(tiny);

export const toEbnf = (grammar) => ({ ebnf: translateGrammar(grammar).text, controls: grammar.controls });
export const toPortable = (grammar) => translateGrammar(grammar, "portable").text;

const LONGEST_FIRST = [...TOKENS.keys()].sort((a, b) => TOKENS[b].length - TOKENS[a].length);

/** Text as the longest tokens that fit. `‹name›` is a control token. */
export const encode = (text) =>
  text.split(/(‹[\w/]+›)/).flatMap((part) => {
    if (SPELLINGS.includes(part)) return [TOKENS.length + SPELLINGS.indexOf(part)];
    const ids = [];
    for (let rest = Buffer.from(part); rest.length > 0; rest = rest.subarray(TOKENS[ids.at(-1)].length)) {
      ids.push(LONGEST_FIRST.find((id) => TOKENS[id].equals(rest.subarray(0, TOKENS[id].length))));
    }
    return ids;
  });

export const bytesOf = (ids) =>
  Buffer.concat(ids.map((id) => TOKENS[id] ?? Buffer.from(SPELLINGS[id - TOKENS.length])));

export const isAllowed = (mask, id) => ((mask[id >> 5] >>> (id & 31)) & 1) === 1;

/** Whether the masks let every one of `ids` through. */
export async function allows(grammar, ids, using = grammars) {
  const guide = using.guide(grammar);
  try {
    for (const [at, id] of ids.entries()) if (!isAllowed(await guide.allowedAfter(ids[at - 1]), id)) return false;
    return true;
  } finally {
    guide.close();
  }
}

export function randomFrom(seed) {
  const generator = xoroshiro128plus(seed);
  return (below) => uniformInt(generator, 0, below - 1);
}

const CLOSERS = ['"', "}", "]", ",", "@", ".", ":", "\n", "</think", ">"].flatMap(encode);

/** Follows `prefix`, then picks allowed tokens at random up to one of `stops`, leaning ever more to those that close. */
export async function walk(grammar, random, stops, prefix = []) {
  const guide = grammars.guide(grammar);
  const ids = [];
  while (!stops.includes(ids.at(-1))) {
    const mask = await guide.allowedAfter(ids.at(-1));
    const allowed = [];
    for (let id = 0; id < tiny.size; id += 1) if (isAllowed(mask, id)) allowed.push(id);
    if (allowed.length === 0 || ids.length > 5000) throw new Error(`Seed ${SEED} is stuck after ${bytesOf(ids)}`);
    const isClosing = random(80) < Math.min(ids.length + 8, 60);
    const isFavoured = isClosing ? (id) => CLOSERS.includes(id) || id >= TOKENS.length : (id) => id > 255;
    const favoured = isClosing || random(2) === 0 ? allowed.filter(isFavoured) : [];
    const pool = favoured.length > 0 ? favoured : allowed;
    ids.push(prefix[ids.length] ?? pool[random(pool.length)]);
  }
  guide.close();
  return ids;
}

export const json = (schema) => ({ kind: "json", schema, param: "text.format.schema" });
export const answering = (answer) => toEbnf(harmonyGrammar({ answer, calls: [] }, controlIds));
const FINAL = encode("‹channel›final‹message›");

export const allowsBody = (grammar, text) => allows(grammar, [...FINAL, ...encode(text), controlIds.return]);

/** Random answers. Bytes that are not UTF-8 throw. */
export async function bodiesOf(grammar, count = WALKS) {
  const random = randomFrom(SEED);
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const bodies = [];
  while (bodies.length < count) {
    const ids = await walk(grammar, random, [controlIds.return], FINAL);
    bodies.push(decoder.decode(bytesOf(ids.slice(FINAL.length, -1))));
  }
  return bodies;
}

export function refusalOf(work) {
  try {
    work();
  } catch (error) {
    return { name: error.name, code: error.code, param: error.param, message: error.message };
  }
  return undefined;
}
