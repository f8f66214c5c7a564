/** Runs in a Deno worker: Python, restored from the snapshot. Deno's permissions are the boundary, not this file. */
import process from "node:process";
import { ClippedText } from "../../sandbox/clipped-text.ts";
import { FILE_LIMIT_ARGUMENTS, type FromGuest, type Run, type Transfer } from "../../sandbox/protocol.ts";
import { type FileSystem, limitDisk } from "./disk-quota.ts";
import { loadPython } from "./load-python.ts";
import type { GuestOptions } from "./options.ts";

interface Start {
  readonly options: GuestOptions;
  readonly snapshot: Uint8Array;
  readonly interrupt: Int32Array;
  /** 1 while the sandbox is paused. */
  readonly resting: Int32Array;
  /** The memory of the `ClippedText` that holds what the present call has printed. */
  readonly printed: SharedArrayBuffer;
}

export type ToPython = (Run & { readonly transfers: Transfer[] }) | { type: "rest" };

const NOBODY: number = 65534;

const send = (message: FromGuest, bytes?: Uint8Array): void => self.postMessage({ message, bytes });
const post = (json: string, bytes: Uint8Array): void => send(JSON.parse(json), bytes);

self.onmessage = async ({ data }: { data: Start }): Promise<void> => {
  const { options, snapshot, interrupt, resting, printed } = data;
  const python = await loadPython(options, snapshot);
  // pyodide keeps its settings, and with them this copy of the heap, so the buffer is detached to free it.
  (snapshot.buffer as unknown as { transfer(length: number): unknown }).transfer(0);
  // pyodide asks this for os.getuid(), and Deno's refusal would end Python.
  process.getuid = (): number => NOBODY;
  const output = new ClippedText(options.outputCharacters, printed);
  const decoder = new TextDecoder();
  const write = (bytes: Uint8Array): number => {
    output.append(decoder.decode(bytes, { stream: true }));
    return bytes.length;
  };
  python.setStdout({ write });
  python.setStderr({ write });
  python.setStdin({ stdin: () => null });
  python.setInterruptBuffer(interrupt);
  limitDisk(python.FS as unknown as FileSystem, options.diskBytes);
  const kernel = python.pyimport("_notebook.embedded");
  kernel.prepare(...FILE_LIMIT_ARGUMENTS);
  // The first call pays for compiling what every call uses, and a spare has the time.
  await kernel.call("", [], false, post);
  python.pyimport("_notebook.kernel").cells = 0;

  self.onmessage = async ({ data: order }: { data: ToPython }): Promise<void> => {
    // Blocking the thread also holds the timers and tasks that cells left behind.
    if (order.type === "rest") return void Atomics.wait(resting, 0, 1);
    const outcome: { failed: boolean } = JSON.parse(
      await kernel.call(order.code, order.transfers, order.isSaved, post),
    );
    const text = output.toString();
    output.clear();
    send({ type: "result", output: text, ...outcome });
  };
  // After an error that Python could not catch, such as the stack running out, its memory cannot be trusted.
  (python as unknown as { _api: { on_fatal(error: unknown): void } })._api.on_fatal = (error: unknown): void => {
    output.append(`${error}\n`);
    send({ type: "crash", output: output.toString() });
  };
  send({ type: "ready" });
};
