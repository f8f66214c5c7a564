/**
 * Runs in Deno. Python gets a thread of its own, so that this one can interrupt it, watch its memory,
 * and leave when the runtime does, even in the middle of an endless loop.
 */
import { type FromGuest, type GuestOptions, OUT_OF_MEMORY_EXIT, type ToGuest } from "../protocol.ts";

const SIGINT: number = 2;
const WATCH_INTERVAL_MS: number = 25;

const options: GuestOptions = JSON.parse(Deno.args[0] ?? "");
const interrupt: Int32Array = new Int32Array(new SharedArrayBuffer(4));
const interpreter: DenoPort = new Worker(new URL("./interpreter.js", import.meta.url), { type: "module" });
// JSON leaves U+2028 and U+2029 as they are, and newer versions of Node end a line at them.
const lineOf = (message: FromGuest): string =>
  JSON.stringify(message).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
interpreter.onmessage = ({ data }: { data: FromGuest }): void => console.log(lineOf(data));

// The cap on WebAssembly memory does not cover files in /mnt/data, which live on the JavaScript side.
setInterval(() => {
  if (Deno.memoryUsage().rss > options.maxResidentBytes) Deno.exit(OUT_OF_MEMORY_EXIT);
}, WATCH_INTERVAL_MS);

const snapshot: Uint8Array<ArrayBuffer> = new Uint8Array(options.snapshotBytes);
for (let filled = 0; filled < snapshot.length; ) {
  filled += (await Deno.stdin.read(snapshot.subarray(filled))) ?? Deno.exit(0);
}
interpreter.postMessage({ options, snapshot, interrupt }, [snapshot.buffer]);

let unfinished: string = "";
for await (const text of Deno.stdin.readable.pipeThrough(new TextDecoderStream())) {
  const lines = (unfinished + text).split("\n");
  unfinished = lines.pop() ?? "";
  for (const line of lines) {
    const message: ToGuest = JSON.parse(line);
    Atomics.store(interrupt, 0, message.type === "interrupt" ? SIGINT : 0);
    if (message.type === "run") interpreter.postMessage(message.code);
  }
}
Deno.exit(0);
