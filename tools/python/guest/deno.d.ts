/** The few globals of Deno that the code in this folder uses. */
declare const Deno: {
  readonly args: string[];
  readonly stdin: { readonly readable: ReadableStream<Uint8Array> };
  readonly stdout: { readonly writable: WritableStream<Uint8Array> };
  memoryUsage(): { rss: number };
  exit(code: number): never;
};

interface DenoPort {
  onmessage: ((event: { data: never }) => void) | null;
  postMessage(message: unknown, transfer?: ArrayBuffer[]): void;
}

declare const self: DenoPort;
declare const Worker: new (url: URL, options: { type: "module" }) => DenoPort;
