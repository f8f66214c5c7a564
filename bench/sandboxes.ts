/**
 * How long a call takes that does next to nothing: in a session that has its sandbox, and in a new one. Then the
 * embedded sandbox under load. Like `runtime pull`, it fetches Python's default packages if they are missing.
 */
import { setTimeout } from "node:timers/promises";
import { loadSettings } from "../src/settings/load.ts";
import { JavaScriptTool } from "../tools/javascript/javascript-tool.ts";
import { chooseSandbox } from "../tools/python/choose.ts";
import { PythonTool } from "../tools/python/python-tool.ts";
import { measureLoad } from "./sandbox-load.ts";

const TARGET_MS = { warm: 5, first: 50 };
const WARM_CALLS = 500;
const FIRST_CALLS = 10;
const IMPORTS = 5;
/** For the pool to replace the spare that was taken, as it does while the model generates. */
const PAUSE_MS = 1500;

const defaults = await loadSettings({}, {});
const python = (sandbox) => () => new PythonTool({ ...defaults.python, sandbox });
const SANDBOXES = {
  native: [python("native"), "7351 * 482"],
  embedded: [python("embedded"), "7351 * 482"],
  javascript: [() => new JavaScriptTool(defaults.javascript), '{"code": "7351 * 482"}'],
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

/** In a new sandbox each time. */
async function measureImport() {
  const tool = python("embedded")();
  await tool.ready;
  const times = [];
  while (times.length < IMPORTS) {
    await setTimeout(PAUSE_MS);
    const session = tool.open();
    times.push(await callMs(session, "import sympy; sympy.Integer(7351) * 482"));
    await session.close();
  }
  await tool.close();
  return Math.max(...times);
}

const embedded = await chooseSandbox({ ...defaults.python, sandbox: "embedded" }, new AbortController().signal);
await embedded.packages.installMissing();
await embedded.optimize();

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

const judge = (value, target) => ({
  value: Number(value.toFixed(2)),
  target,
  result: value < target ? "met" : "missed",
});
const targets = { "import sympy, the slowest of 5, ms": judge(await measureImport(), 1000) };
if (process.platform === "linux") {
  const { firstCallsMs, peakBytes, seconds } = await measureLoad();
  const ninthOfTen = firstCallsMs.toSorted((a, b) => a - b)[0.9 * firstCallsMs.length - 1];
  targets["first call of runs 2 s apart, 9 in 10, ms"] = judge(ninthOfTen, 500);
  targets[`30 runs at once (${seconds.toFixed(0)} s), server and sandboxes, GB`] = judge(peakBytes / 1e9, 2);
}
console.log("The embedded sandbox:");
console.table(targets);
