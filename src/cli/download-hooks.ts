import { createInterface } from "node:readline";
import { SingleBar } from "cli-progress";
import prettyBytes from "pretty-bytes";
import type { DownloadHooks } from "../runtime/find-export.ts";
import type { PullProgress } from "../weights/fetch-files.ts";

/** The bar of the stage in progress. */
let shown: { readonly bar: SingleBar; readonly stage: PullProgress["stage"] } | undefined;

function startBar({ stage, doneBytes, totalBytes }: PullProgress): SingleBar {
  const format = `${stage} {bar} {percentage}%  {done} of ${prettyBytes(totalBytes)}  {eta_formatted} left`;
  const bar = new SingleBar({
    format,
    stream: process.stderr,
    noTTYOutput: true,
    notTTYSchedule: 5000,
    linewrap: true,
    etaBuffer: 500,
  });
  bar.start(totalBytes, doneBytes, { done: prettyBytes(doneBytes) });
  return bar;
}

function onProgress(progress: PullProgress): void {
  const { stage, doneBytes, totalBytes } = progress;
  const isComplete = doneBytes >= totalBytes;
  // A stage may report its end more than once.
  if (shown === undefined && isComplete) return;
  if (stage !== shown?.stage) {
    stopProgress();
    shown = { bar: startBar(progress), stage };
  }
  shown.bar.update(doneBytes, { done: prettyBytes(doneBytes) });
  if (isComplete) stopProgress();
}

export function stopProgress(): void {
  shown?.bar.stop();
  shown = undefined;
}

function ask(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise<boolean>((resolve) => {
    terminal.on("close", () => resolve(false));
    terminal.question(`${question} [y/N] `, (answer) => resolve(/^\s*y(?:es)?\s*$/i.test(answer)));
  }).finally(() => terminal.close());
}

/** Without a terminal there is nobody to ask, and the answer is no. */
export const downloadHooks = (yes: boolean = false): DownloadHooks => ({
  onProgress,
  onWarning: (message) => console.error(`warning: ${message}`),
  confirmDownload(repository, bytes, device) {
    const question = `Download ${repository} (${prettyBytes(bytes)}) to run on ${device}?`;
    return yes || (process.stdin.isTTY && process.stderr.isTTY && ask(question));
  },
});
