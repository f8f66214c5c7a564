import { expect, test } from "vitest";
import { RefusalPace } from "../../../src/api/http/refusal-pace.ts";

test("a key's refusals are held back after its first 50, by two seconds at most, and no other key's are", () => {
  const pace = new RefusalPace();
  const delays = Array.from({ length: 200 }, () => pace.delayMs("loud", 1000));
  expect(delays.slice(48, 53)).toEqual([0, 0, 50, 100, 150]);
  expect(delays.at(-1)).toBe(2000);
  expect(pace.delayMs("quiet", 1000)).toBe(0);
  // The longest delay, and one gap.
  expect(pace.delayMs("loud", 3050)).toBe(0);
  expect(pace.delayMs("loud", 3050)).toBe(50);
});
