/** How places and idle containers are shared between keys. Memory is in pool.test.ts. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { Containers } from "../../src/agent/containers.ts";
import { Places } from "../../tools/sandbox/places.ts";

function startPlaces(count) {
  const places = new Places(count);
  const [held, waiting, granted] = [new Set(), new Set(), []];
  const release = (claim) => {
    held.delete(claim);
    waiting.delete(claim);
    places.release(claim);
  };
  const request = (key, isRunning = true) => {
    const claim = {
      key,
      grant: () => waiting.delete(claim) && held.add(claim) && granted.push(key),
      pause: () => isRunning || release(claim),
    };
    waiting.add(claim);
    places.request(claim);
    return claim;
  };
  const countHeld = (key) => [...held].filter((claim) => claim.key === key).length;
  return { request, release, held, waiting, granted, countHeld };
}

test("a key's first call gets a place at once, however many calls another key has running and waiting", () => {
  const { request, countHeld } = startPlaces(8);
  for (let call = 0; call < 50; call++) request("busy");
  request("quiet");
  expect([countHeld("busy"), countHeld("quiet")]).toEqual([7, 1]);
});

test("a server without keys uses every place", () => {
  const { request, countHeld } = startPlaces(8);
  for (let call = 0; call < 9; call++) request(null);
  expect(countHeld(null)).toBe(8);
});

test("keys take turns at a single place", () => {
  const { request, release, held, granted } = startPlaces(1);
  for (const key of "aaaabbc") request(key);
  while (held.size > 0) release([...held][0]);
  expect(granted.join("")).toBe("abcabaa");
});

test("runs that hold a place while they generate are paused until the keys are even", () => {
  const { request, countHeld } = startPlaces(9);
  for (let call = 0; call < 8; call++) request("a", false);
  for (let call = 0; call < 8; call++) request("b", false);
  expect([countHeld("a"), countHeld("b")]).toEqual([4, 4]);
});

test("in any order of events the limit holds, no key is passed by one that has more, and every call is served", () => {
  const event = fc.record({
    key: fc.constantFrom(..."aaabbc"),
    isRunning: fc.boolean(),
    ends: fc.option(fc.nat(), { freq: 2 }),
  });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 6 }), fc.array(event, { maxLength: 60, size: "max" }), (count, events) => {
      const { request, release, held, waiting, granted, countHeld } = startPlaces(count);
      for (const { key, isRunning, ends } of events) {
        const all = [...held, ...waiting];
        granted.length = 0;
        if (ends === null || all.length === 0) request(key, isRunning);
        else release(all[ends % all.length]);
        expect(held.size).toBeLessThanOrEqual(count);
        for (const { key: passed } of waiting) {
          expect(count - held.size).toBeLessThan(countHeld(passed) === 0 ? 1 : 2);
          for (const served of granted) expect(countHeld(served) - 1).toBeLessThanOrEqual(countHeld(passed));
        }
      }
      while (held.size > 0) release([...held][0]);
      expect(waiting.size).toBe(0);
    }),
    { seed: 19 },
  );
});

test("a key never loses an idle container while it has fewer than another key", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom(..."aaaabc"), { maxLength: 40, size: "max" }), async (keys) => {
      const containers = new Containers({ kept: 4, idleSeconds: 600 });
      const open = new Set();
      const count = (key) => [...open].filter((each) => each.key === key).length;
      for (const [id, key] of keys.entries()) {
        const session = { key, close: async () => open.delete(session) };
        open.add(session);
        const before = [...open];
        const most = Math.max(...keys.map(count));
        const oldestOfMost = before.filter((each) => count(each.key) === most).slice(0, before.length - 4 > 0 ? 1 : 0);
        containers.keep(key, String(id), { sessions: new Map([["python", session]]) });
        expect(before.filter((each) => !open.has(each))).toEqual(oldestOfMost);
      }
      await containers.close();
      expect(open.size).toBe(0);
    }),
    { seed: 19 },
  );
});
