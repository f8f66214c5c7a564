import { expect, onTestFinished, test } from "vitest";
import { Grammars } from "../../../src/model/grammar/grammars.ts";
import { harmonyGrammar } from "../../../src/model/grammar/harmony-grammar.ts";
import { encoding, ids, tokenizer } from "../../support/o200k.ts";
import { object } from "./schemas.ts";
import { allows, answering, encode, grammars, isAllowed, json, randomFrom, SEED, tiny } from "./support.ts";

const plain = (ebnf) => ({ ebnf, controls: new Map() });
const [A, B, C] = encode("a b c").filter((_, at) => at % 2 === 0);

function started(...settings) {
  const fresh = new Grammars(...settings);
  onTestFinished(() => fresh.close());
  return fresh;
}

test("the vocabulary is not read before the first use", async () => {
  let reads = 0;
  const lazy = started({ size: 1, bytesOf: () => void reads++ });
  lazy.guide(plain('root ::= "a"')).close();
  await lazy.close();
  expect(reads).toBe(0);
  await expect(lazy.compile(plain('root ::= "a"'))).rejects.toThrow("closed");
});

test("a guide outlives both its grammar's eviction and the thread's death", async () => {
  const guide = grammars.guide(plain('root ::= "a" "b" "c"'));
  await guide.allowedAfter(undefined);
  for (let count = 0; count < 40; count += 1) await grammars.compile(plain(`root ::= "${count}"`));
  expect(isAllowed(await guide.allowedAfter(A), B)).toBe(true);

  await expect(grammars.compile(plain("root ::= missing"))).rejects.toMatchObject({ code: "invalid_value" });
  const mask = await guide.allowedAfter(B);
  expect([A, B, C].map((id) => isAllowed(mask, id))).toEqual([false, false, true]);
});

test("a token that the mask forbade is an error", async () => {
  const guide = grammars.guide(plain('root ::= "a"'));
  await guide.allowedAfter(undefined);
  await expect(guide.allowedAfter(B)).rejects.toThrow("does not allow");
});

test("a grammar that is too long, or too slow to compile, is refused", async () => {
  await expect(grammars.compile(plain("a".repeat(2_000_001)))).rejects.toThrow("the limit is 2000000");
  const slow = answering(json({ type: "string", format: "uri", maxLength: 2000 }));
  await expect(started(tiny, 1).compile(slow)).rejects.toMatchObject({
    code: "invalid_value",
    message: expect.stringContaining("more than 1 ms"),
  });
});

test("on o200k, natural tokens are allowed and random ones keep to the schema", async () => {
  const real = started(tokenizer);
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
