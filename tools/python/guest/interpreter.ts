/** Runs in a Deno worker: Python, restored from the snapshot. Deno's permissions are the boundary, not this file. */
import type { FromGuest, GuestOptions } from "../protocol.ts";
import { ClippedText } from "./clipped-text.ts";
import { loadPython } from "./load-python.ts";

interface Start {
  readonly options: GuestOptions;
  readonly snapshot: Uint8Array;
  readonly interrupt: Int32Array;
}

const send = (message: FromGuest): void => self.postMessage(message);

self.onmessage = async ({ data: { options, snapshot, interrupt } }: { data: Start }): Promise<void> => {
  const python = await loadPython(options.pyodideFolder, { _loadSnapshot: snapshot });
  let output = new ClippedText(options.outputCharacters);
  const decoder = new TextDecoder();
  const write = (bytes: Uint8Array): number => {
    output.append(decoder.decode(bytes, { stream: true }));
    return bytes.length;
  };
  python.setStdout({ write });
  python.setStderr({ write });
  python.setStdin({ stdin: () => null });
  python.setInterruptBuffer(interrupt);
  const kernel = python.pyimport("_kernel");
  kernel.prepare();

  self.onmessage = async ({ data: code }: { data: string }): Promise<void> => {
    output = new ClippedText(options.outputCharacters);
    const succeeded: boolean = await kernel.run_cell(code);
    send({ type: "result", output: output.toString(), failed: !succeeded });
  };
  // After an error that Python could not catch, such as the stack running out, its memory cannot be trusted.
  (python as unknown as { _api: { on_fatal(error: unknown): void } })._api.on_fatal = (error: unknown): void => {
    output.append(`${error}\n`);
    send({ type: "crash", output: output.toString() });
  };
  send({ type: "ready" });
};
