import { expect, test } from "vitest";
import { sandboxMemoryBytes } from "../../tools/sandbox/memory.ts";

const MB = 2 ** 20;
const LIMITS = { python: { memoryMb: 1024 }, javascript: { memoryMb: 256 } };

test.each([
  ["no sandboxed tool takes nothing", 32_768, { tools: ["browser"] }, 0],
  ["python takes an eighth", 32_768, { tools: ["python"] }, 4096],
  ["the shell shares python's", 32_768, { tools: ["shell", "python"] }, 4096],
  ["also where python is not permitted", 32_768, { tools: ["shell"] }, 4096],
  ["javascript takes a sixteenth more", 32_768, { tools: ["python", "javascript"] }, 6144],
  ["a small machine still has room for one full sandbox", 4096, { tools: ["python"] }, 1280],
  ["a setting comes first", 32_768, { tools: ["python"], python: { memoryMb: 1024, totalMemoryMb: 500 } }, 500],
])("%s", (_, machineMb, settings, expectedMb) => {
  expect(sandboxMemoryBytes({ ...LIMITS, ...settings }, machineMb * MB)).toBe(expectedMb * MB);
});
