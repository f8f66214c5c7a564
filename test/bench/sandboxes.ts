/** How long a call takes that does next to nothing: in a session that has its sandbox, and in a new one. */
import { setTimeout } from "node:timers/promises";
import { JavaScriptTool } from "../../tools/javascript/javascript-tool.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";

const TARGET_MS = { warm: 5, first: 50 };
const WARM_CALLS = 500;
const FIRST_CALLS = 10;
/** For the pool to replace the spare that was taken, as it does while the model generates. */
const PAUSE_MS = 1500;

const LIMITS = { timeoutSeconds: 120, memoryMb: 1024, outputCharacters: 16_000, sandboxes: 8, waitSeconds: 600 };
const python = (sandbox) => () =>
  new PythonTool({ ...LIMITS, sandbox, executable: null, diskMb: 128, processes: 32, warm: 2 });
const SANDBOXES = {
  native: [python("native"), "7351 * 482"],
  embedded: [python("embedded"), "7351 * 482"],
  javascript: [() => new JavaScriptTool(LIMITS), '{"code": "7351 * 482"}'],
};

async function callMs(session, input) {
  const started = performance.now();
  const { output } = await session.call({ input }, new AbortController().signal);
  if (output !== "3543182") throw new Error(output);
  return performance.now() - started;
}

const quantile = (times, share) => Number(times.toSorted((a, b) => a - b)[Math.floor(share * times.length)].toFixed(2));

async function measure(tool, input) {
  const [first, warm] = [[], []];
  while (first.length < FIRST_CALLS) {
    await setTimeout(PAUSE_MS);
    const session = tool.open();
    first.push(await callMs(session, input));
    while (warm.length < (first.length * WARM_CALLS) / FIRST_CALLS) warm.push(await callMs(session, input));
    await session.close();
  }
  const isMet = quantile(warm, 0.5) <= TARGET_MS.warm && quantile(first, 0.5) <= TARGET_MS.first;
  return {
    "warm ms": quantile(warm, 0.5),
    "warm p99": quantile(warm, 0.99),
    "first ms": quantile(first, 0.5),
    "first max": quantile(first, 0.99),
    targets: isMet ? "met" : "missed",
  };
}

const table = {};
for (const [name, [create, input]] of Object.entries(SANDBOXES)) {
  const tool = create();
  const started = performance.now();
  const problem = await tool.ready.catch((error) => error);
  if (problem) console.log(`${name} is skipped. ${problem.message}`);
  else table[name] = { "ready ms": Math.round(performance.now() - started), ...(await measure(tool, input)) };
  await tool.close();
}
console.log(
  `Medians. The targets are ${TARGET_MS.warm} ms for a warm call, and ${TARGET_MS.first} ms for a first one.`,
);
console.table(table);
