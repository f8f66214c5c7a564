import { expect, onTestFinished, test, vi } from "vitest";
import { Guides } from "../../src/grammar/matcher/guides.ts";
import { encode, grammars, isAllowed, tiny } from "./support.ts";

const plain = (ebnf) => ({ ebnf, controls: new Map() });
const [A, B, C] = encode("a b c").filter((_, at) => at % 2 === 0);

function started(...settings) {
  const fresh = new Guides(...settings);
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

test("a grammar that is too long is refused, with the limit", async () => {
  await expect(grammars.compile(plain("a".repeat(2_000_001)))).rejects.toThrow("the limit is 2000000");
});

test("a grammar that misses the deadline is refused, and a reply under way goes on in a new thread", async () => {
  const fresh = started(tiny);
  const guide = fresh.guide(plain('root ::= "a" "b" "c"'));
  await guide.allowedAfter(undefined);
  await guide.allowedAfter(A);

  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const late = fresh.compile(plain('root ::= "late"'));
  // The thread's reply needs a turn of the event loop, so it cannot come before the clock is moved.
  for (let turn = 0; turn < 100 && vi.getTimerCount() === 0; turn += 1) await Promise.resolve();
  vi.advanceTimersByTime(20_000);
  await expect(late).rejects.toMatchObject({ code: "invalid_value", message: expect.stringContaining("20000 ms") });

  const mask = await guide.allowedAfter(B);
  expect([A, B, C].map((id) => isAllowed(mask, id))).toEqual([false, false, true]);
});
