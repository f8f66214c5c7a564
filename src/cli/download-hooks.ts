import { createInterface } from "node:readline";
import { SingleBar } from "cli-progress";
import prettyBytes from "pretty-bytes";
import type { DownloadHooks } from "../runtime/find-export.ts";
import type { PullProgress } from "../weights/fetch-files.ts";

let bar: SingleBar | undefined;
let barStage: PullProgress["stage"] | undefined;

function onProgress({ stage, doneBytes, totalBytes }: PullProgress): void {
  if (stage !== barStage) {
    stopProgress();
    const format = `${stage} {bar} {percentage}%  {done} of ${prettyBytes(totalBytes)}  {eta_formatted} left`;
    bar = new SingleBar({
      format,
      stream: process.stderr,
      noTTYOutput: true,
      notTTYSchedule: 5000,
      linewrap: true,
      etaBuffer: 500,
    });
    bar.start(totalBytes, doneBytes, { done: prettyBytes(doneBytes) });
    barStage = stage;
  }
  bar?.update(doneBytes, { done: prettyBytes(doneBytes) });
  if (doneBytes >= totalBytes) stopProgress();
}

export function stopProgress(): void {
  bar?.stop();
  bar = undefined;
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
