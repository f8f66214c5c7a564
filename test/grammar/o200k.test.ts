/** With gpt-oss's own vocabulary, and text cut into tokens as its tokenizer cuts it. */

import { expect, test } from "vitest";
import { harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { encoding, ids, tokenizer } from "../support/models/o200k.ts";
import { sharedGrammars as real } from "../support/scripted.ts";
import { EDIT, PATCH } from "./patch.ts";
import { object } from "./schemas.ts";
import { allows, isAllowed, json, randomFrom, SEED } from "./support.ts";

test("natural tokens are allowed and random ones keep to the schema", async () => {
  const schema = object({ city: { type: "string", minLength: 2, maxLength: 24 }, code: { enum: ["é", "中文"] } });
  const grammar = harmonyGrammar({ answer: json(schema), calls: [] }, encoding.controlIds);
  const opening = "<|channel|>analysis<|message|>Think 🦦.<|end|><|start|>assistant<|channel|>final<|message|>";
  for (const city of ["San Francisco", '東京 🦦 "Ōsaka"\n', "(x)", "a".repeat(24), "a".repeat(25), "a"]) {
    for (const indent of [0, 2]) {
      const text = `${opening}${JSON.stringify({ city, code: "中文" }, null, indent)}<|return|>`;
      expect(await allows(grammar, ids(text), real), text).toBe(city.length >= 2 && city.length <= 24);
    }
  }

  const random = randomFrom(SEED);
  for (let count = 0; count < 5; count += 1) {
    const guide = real.guide(grammar);
    let mask = await guide.allowedAfter(undefined);
    for (const id of ids(opening)) mask = await guide.allowedAfter(id);
    const bytes = [];
    while (!isAllowed(mask, encoding.controlIds.return)) {
      let id = random(tokenizer.size);
      while (!isAllowed(mask, id)) id = (id + 1) % tokenizer.size;
      bytes.push(tokenizer.bytesOf(id));
      mask = await guide.allowedAfter(id);
    }
    const { city, code } = JSON.parse(Buffer.concat(bytes).toString());
    expect(`${code} ${city}`, `seed ${SEED}`).toMatch(/^(é|中文) .{2,24}$/su);
  }
});

const call = (recipient, body) => ({ kind: "function", recipient, name: recipient, body });
const WEATHER = json(object({ place: { type: "string", pattern: "^.{1,60}$" }, days: { type: "integer" } }));
const FORCED = harmonyGrammar(
  {
    answer: undefined,
    calls: [
      call("python", { kind: "text" }),
      call("functions.get_weather", WEATHER),
      call("functions.get_weather_history", WEATHER),
      call("functions.apply_patch", { kind: "lark", source: PATCH, param: "tools[3].format" }),
    ],
  },
  encoding.controlIds,
);
const THOUGHT = "<|channel|>analysis<|message|>Need to call it.<|end|><|start|>assistant";
const ARGUMENTS = '<|message|>{"place":"São Paulo, McDonald\'s Straße (東京) 🦦","days":3}';

test.each([
  `<|channel|>commentary to=functions.get_weather <|constrain|>json${ARGUMENTS}`,
  `<|channel|>commentary to=functions.get_weather_history<|constrain|>json${ARGUMENTS}`,
  `<|channel|>commentary to=functions.get_weather json${ARGUMENTS}`,
  `<|channel|>analysis to=functions.get_weather code${ARGUMENTS}`,
  ` to=functions.get_weather<|channel|>commentary <|constrain|>json${ARGUMENTS}`,
  `<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant<|channel|>commentary to=functions.get_weather${ARGUMENTS}`,
  "<|channel|>analysis to=python code<|message|>print(2 ** 10)",
  "<|channel|>commentary to=python<|message|>print(2 ** 10)",
  `<|channel|>commentary to=functions.apply_patch<|message|>${EDIT}`,
])("the call %j is allowed", async (text) => {
  expect(await allows(FORCED, ids(`${THOUGHT}${text}<|call|>`), real)).toBe(true);
});

test.each([
  ["has no end", EDIT.replace("*** End Patch\n", "")],
  ["has a line with no sign", EDIT.replace("-    return", "return")],
])("a patch that %s is not allowed", async (_, patch) => {
  const text = `<|channel|>commentary to=functions.apply_patch<|message|>${patch}<|call|>`;
  expect(await allows(FORCED, ids(text), real)).toBe(false);
});

test("what a schema forces is offered as a draft, in the tokenizer's own spelling", async () => {
  const schema = object({ shipping_address_line: { const: "Ōsaka 🦦" } });
  const guide = real.guide(harmonyGrammar({ answer: json(schema), calls: [] }, encoding.controlIds));
  const forcedAfter = async (text) => {
    for (const id of ids(text)) await guide.allowedAfter(id);
    return [...(await guide.forced())];
  };
  await guide.allowedAfter(undefined);
  expect(await forcedAfter("<|channel|>analysis<|message|>So")).toEqual([]);
  expect(await forcedAfter("<|end|>")).toEqual(ids("<|start|>assistant<|channel|>"));
  expect(await forcedAfter('<|start|>assistant<|channel|>final<|message|>{"')).toEqual(ids('shipping_address_line":'));
  expect(await forcedAfter("shipping")).toEqual(ids('_address_line":'));
  expect(await forcedAfter('_address_line":"')).toEqual(ids('Ōsaka 🦦"'));
});
