import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import { chanceOf } from "./chance.ts";
import { Clock } from "./clock.ts";

/** Shortly before a midnight, so that some seeds cross into a new day of the budgets. */
const EPOCH_MS = Date.parse("2030-05-06T23:59:50Z");

/** Takes over this process's time and randomness, so the product needs no seam for either. Never call it in a test runner. */
function install(clock, chance) {
  const randomBytes = (size) => Buffer.from(Array.from({ length: size }, () => chance.between(0, 255)));
  const digits = () => chance.between(2 ** 44, 2 ** 48 - 1).toString(16);
  Object.assign(globalThis, {
    setTimeout: (action, delayMs = 1) => clock.after(Math.ceil(delayMs), action),
    setInterval: (action, delayMs) => clock.after(Math.ceil(delayMs), action, true),
    clearTimeout: (timer) => clock.cancel(timer),
    clearInterval: (timer) => clock.cancel(timer),
  });
  timers.setTimeout = (delayMs) => clock.sleep(Math.ceil(delayMs));
  timers.setImmediate = () => clock.sleep(0);
  Date.now = () => EPOCH_MS + clock.nowMs;
  performance.now = () => 1 + clock.nowMs;
  Math.random = chance.random;
  Object.assign(crypto, { randomBytes, randomUUID: () => digits() + digits() });
  syncBuiltinESMExports();
}

/** What the simulated parts of one seed share. */
export function newWorld(seed, onTrace) {
  const [clock, chance, hash] = [new Clock(), chanceOf(seed), crypto.createHash("sha256")];
  install(clock, chance);
  const world = {
    clock,
    chance,
    /** How often each fault was injected, and each path of interest taken. */
    seen: {},
    /** What went wrong where a throw would only reach the product. */
    violations: [],
    trace(line) {
      hash.update(`${clock.nowMs} ${line}\n`);
      onTrace?.(`${clock.nowMs} ${line}`);
    },
    traceHash: () => hash.copy().digest("hex").slice(0, 16),
    count(what) {
      world.seen[what] = (world.seen[what] ?? 0) + 1;
      world.trace(what);
    },
    injects(what, probability) {
      const happens = chance.happens(probability);
      if (happens) world.count(what);
      return happens;
    },
    expect: (holds, problem) => holds || world.violations.push(problem),
  };
  return world;
}
