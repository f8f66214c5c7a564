/** Runs in bubblewrap, which is the security boundary. vm2 gives the code clean globals, and is a first layer. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setImmediate, setTimeout } from "node:timers/promises";
import { createContext, Script } from "node:vm";
import { VM } from "vm2";
import { ClippedText } from "../../sandbox/clipped-text.ts";
import { Inbox } from "../../sandbox/inbox.ts";
import { type FromGuest, PROGRESS_LIMITS, toJsonLine } from "../../sandbox/protocol.ts";
import { WATCH, watchDroppedPromises } from "./dropped-promises.ts";
import { type Notebook, prelude } from "./prelude.ts";
import { rewrite } from "./rewrite.ts";

/** Added to the timeout here, so that the runtime's own timeout fires first: that one is reported to the model. */
const LAG_MS: number = 100;
const [timeoutMs = 0, outputCharacters = 0]: number[] = process.argv.slice(2).map(Number);

const output: ClippedText = new ClippedText(outputCharacters);
let cells: number = 0;
let cellStartedMs: number = 0;
let progressCount: number = 0;

const send = (message: FromGuest): void => void process.stdout.write(toJsonLine(message));

/** The code may block this thread for ever, so progress is sent as it prints, at half the allowed rate. */
function print(text: unknown): void {
  output.append(typeof text === "string" ? text : "");
  const intervals = (performance.now() - cellStartedMs) / PROGRESS_LIMITS.intervalMs;
  const isRateSpent = (): boolean => 2 * progressCount >= PROGRESS_LIMITS.burst + intervals;
  if (cells === 0 || isRateSpent()) return;
  progressCount += 1;
  // The model reads progress only if the process is killed, and what is printed next may never be sent.
  send({ type: "progress", output: output.toString() + (isRateSpent() ? "[Any further output was lost.]\n" : "") });
}

const vm: VM = new VM({ wasm: false });
const inspectSource: string = readFileSync(createRequire(import.meta.url).resolve("object-inspect"), "utf8");
// object-inspect's own `require` calls are stubbed: they serve options that are not used here.
const notebook: Notebook = vm.run(`(write) => {
  const module = {};
  ((require) => { ${inspectSource} })(() => ({}));
  return (${prelude})(module.exports, write, "${WATCH}");
}`)(print);

// vm2's own timeout covers a script, but not a timer's callback or a getter that runs while a value is shown.
const stopwatch: { work?: () => unknown } = createContext();
const doWork: Script = new Script("work()");
const TIMED_OUT: unique symbol = Symbol();

function runBefore(deadlineMs: number, work: () => unknown): unknown {
  stopwatch.work = (): unknown => {
    try {
      return work();
    } catch (error) {
      return notebook.fail(error);
    }
  };
  try {
    return doWork.runInContext(stopwatch, { timeout: Math.max(Math.ceil(deadlineMs - Date.now()), 1) });
  } catch {
    return TIMED_OUT;
  }
}

/** Like a script, a cell has ended when its timers have. */
async function runCell(code: string): Promise<boolean> {
  const deadlineMs = Date.now() + timeoutMs + LAG_MS;
  let script: string;
  try {
    script = rewrite(watchDroppedPromises(code));
  } catch (error) {
    output.append(`${error}\n`);
    return false;
  }
  notebook.reset();
  let step = (): unknown => notebook.begin(vm.run(script, `<cell ${cells}>`));
  while (runBefore(deadlineMs, step) !== TIMED_OUT) {
    await setImmediate();
    const dueAtMs = notebook.hasFailed() ? undefined : notebook.nextTimerAt();
    if (dueAtMs === undefined) return runBefore(deadlineMs + LAG_MS, () => notebook.finish()) === true;
    await setTimeout(Math.max(Math.min(dueAtMs, deadlineMs) - Date.now(), 0));
    if (dueAtMs > deadlineMs || Date.now() >= deadlineMs) break;
    step = (): unknown => notebook.fireTimer();
  }
  return false;
}

process.on("SIGINT", () => undefined);
process.on("unhandledRejection", (reason) => output.append(`Uncaught (in promise) ${String(reason)}\n`));

// Warms up: the first cell compiles code that every call uses, and a spare sandbox has time for that.
await runCell("undefined");
const inbox: Inbox = new Inbox(process.stdin);
send({ type: "ready" });
for (;;) {
  const { code } = (await inbox.message().catch(() => process.exit(0))) as { code: string };
  cells += 1;
  cellStartedMs = performance.now();
  progressCount = 0;
  const succeeded = await runCell(code);
  send({ type: "result", output: output.toString(), failed: !succeeded });
  output.clear();
}
