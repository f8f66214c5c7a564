/**
 * Runs in Deno. Python gets a thread of its own, so that this one can interrupt it, watch its memory,
 * and leave when the runtime does, even in the middle of an endless loop.
 */
import { cpuUsage } from "node:process";
import { ClippedText } from "../../sandbox/clipped-text.ts";
import { Inbox } from "../../sandbox/inbox.ts";
import {
  type FromGuest,
  PROGRESS_LIMITS,
  RESTING_CPU_MS,
  RESTING_WATCH_INTERVAL_MS,
  type Transfer,
  toJsonLine,
} from "../../sandbox/protocol.ts";
import type { ToPython } from "./interpreter.ts";
import { type GuestOptions, OUT_OF_MEMORY_EXIT, type ToSupervisor } from "./options.ts";

const SIGINT: number = 2;
const WATCH_INTERVAL_MS: number = 25;
const PROGRESS_INTERVAL_MS: number = 2 * PROGRESS_LIMITS.intervalMs;
/** A smaller change in memory is not worth a report. */
const NOTABLE_BYTES: number = 8 * 2 ** 20;

const options: GuestOptions = JSON.parse(Deno.args[0] ?? "");
const interrupt: Int32Array = new Int32Array(new SharedArrayBuffer(4));
const resting: Int32Array = new Int32Array(new SharedArrayBuffer(4));
const output: ClippedText = new ClippedText(options.outputCharacters);
const interpreter: DenoPort = new Worker(new URL("./interpreter.js", import.meta.url), { type: "module" });
const inbox: Inbox = new Inbox(Deno.stdin.readable);
const stdout: WritableStreamDefaultWriter<Uint8Array> = Deno.stdout.writable.getWriter();
const exitNow = (): never => Deno.exit(0);

const send = (message: FromGuest): Promise<void> =>
  stdout.write(new TextEncoder().encode(toJsonLine(message))).catch(exitNow);

let reported: { length: number; residentBytes: number } = { length: 0, residentBytes: 0 };
/** Undefined between calls, when the runtime does not read. */
let reporting: ReturnType<typeof setInterval> | undefined;

async function reportProgress(): Promise<void> {
  const residentBytes = Deno.memoryUsage().rss;
  const { length } = output;
  if (length <= reported.length && Math.abs(residentBytes - reported.residentBytes) < NOTABLE_BYTES) return;
  reported = { length, residentBytes };
  await send({ type: "progress", output: output.toString(), residentBytes });
}

interpreter.onmessage = ({ data }: { data: { message: FromGuest; bytes?: Uint8Array } }): void => {
  if (data.bytes === undefined) {
    clearInterval(reporting);
    reporting = undefined;
    void reportProgress();
  }
  void send(data.message);
  if (data.bytes?.length) stdout.write(data.bytes).catch(exitNow);
};

function cpuMs(): number {
  const { user, system } = cpuUsage();
  return (user + system) / 1000;
}

function exitForMemory(): void {
  const exit = (): never => Deno.exit(OUT_OF_MEMORY_EXIT);
  if (reporting === undefined) exit();
  void reportProgress().then(exit);
  // The code goes on taking memory while that is written.
  setTimeout(exit, WATCH_INTERVAL_MS);
}

let watching: ReturnType<typeof setInterval> | undefined;
function watch(intervalMs: number, cpuLimitMs?: number): void {
  clearInterval(watching);
  watching = setInterval(() => {
    // The cap on WebAssembly memory does not cover files, or anything else on the JavaScript side.
    if (Deno.memoryUsage().rss > options.maxResidentBytes) exitForMemory();
    if (cpuLimitMs !== undefined && cpuMs() > cpuLimitMs) exitNow();
  }, intervalMs);
}

const snapshot: Uint8Array<ArrayBuffer> = await inbox.bytes(options.snapshotBytes).catch(exitNow);
interpreter.postMessage({ options, snapshot, interrupt, resting, printed: output.buffer }, [snapshot.buffer]);

const transfers: Transfer[] = [];
const sendCommand = (next: ToPython, moved?: ArrayBuffer[]): void => interpreter.postMessage(next, moved);
for (;;) {
  const message = (await inbox.message().catch(exitNow)) as ToSupervisor;
  Atomics.store(interrupt, 0, message.type === "interrupt" ? SIGINT : 0);
  Atomics.store(resting, 0, message.type === "rest" ? 1 : 0);
  Atomics.notify(resting, 0);
  if ("size" in message) {
    transfers.push({ type: message.type, name: message.name, bytes: await inbox.bytes(message.size).catch(exitNow) });
  } else if (message.type === "run") {
    watch(WATCH_INTERVAL_MS);
    reported.length = 0;
    reporting = setInterval(reportProgress, PROGRESS_INTERVAL_MS);
    const given = transfers.splice(0);
    sendCommand(
      { ...message, transfers: given },
      given.map(({ bytes }) => bytes.buffer as ArrayBuffer),
    );
  } else if (message.type === "rest") {
    watch(RESTING_WATCH_INTERVAL_MS, cpuMs() + RESTING_CPU_MS);
    sendCommand(message);
  }
}
