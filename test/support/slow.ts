import { test } from "vitest";

export const isSlowTier = Boolean(process.env.TEST_SLOW);

/** For what is slow by nature. It skips in a plain `npm test`. */
export const slowTest = test.runIf(isSlowTier);

/** How many cases a property test draws. */
export const RUNS = Number(process.env.TEST_RUNS ?? (isSlowTier ? 200 : 20));
