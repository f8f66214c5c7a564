/** A GPU's faults give fluent and wrong text, and no error. So before its first use, it is compared with the CPU. */
import { type ExecFileException, execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import { packagePath } from "../../../package-path.ts";
import { cachePath } from "./cache-path.ts";
import { type Device, SetupNeeded } from "./device.ts";

/** Raise it when the cases change, so that every GPU is tried again. */
const REVISION: number = 1;
/** A driver that hangs must not hang the start. */
const TIMEOUT_MS: number = 300_000;
const VERDICT = z.object({ wrongCases: z.array(z.string()) });

/** In a process of its own, which a driver may crash, and whose memory on the GPU is all given back. */
async function runProof({ kind, name }: Device): Promise<string[]> {
  const script = packagePath("dist/src/engine/onnx/devices/proof/main.js");
  try {
    const options = { timeout: TIMEOUT_MS, killSignal: "SIGKILL" } as const;
    const { stdout } = await promisify(execFile)(process.execPath, [script, kind], options);
    return JSON.parse(lastLine(stdout));
  } catch (error) {
    const { killed, signal, stderr = "", message } = error as ExecFileException;
    const reason = killed ? "it did not finish" : (signal ?? (lastLine(stderr) || message));
    throw new SetupNeeded(
      `${name} could not run the test of its arithmetic (${reason}).`,
      "Free its memory, update its driver, or use another --device.",
    );
  }
}

/** Drivers print lines of their own. */
const lastLine = (output: string): string => output.trim().split("\n").at(-1) ?? "";

async function recallOrProve(device: Device, path: string): Promise<string[]> {
  const remembered = await readFile(path, "utf8")
    .then((text) => VERDICT.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (remembered !== undefined) return remembered.wrongCases;
  const wrongCases = await runProof(device);
  // Where the cache cannot be written, the GPU is tried at every start.
  await mkdir(dirname(path), { recursive: true })
    .then(() => writeFile(path, JSON.stringify({ name: device.name, versions: device.versions, wrongCases })))
    .catch(() => undefined);
  return wrongCases;
}

export function verdictPath({ kind, name, versions }: Pick<Device, "kind" | "name" | "versions">): string {
  const hash = createHash("sha256").update(JSON.stringify([name, versions, REVISION]));
  return cachePath(`devices/${kind}-${hash.digest("hex").slice(0, 12)}.json`);
}

/** Throws for a GPU that differs from the CPU. Either verdict stands until its driver or onnxruntime changes. */
export async function proveDevice(device: Device): Promise<void> {
  const path = verdictPath(device);
  const wrongCases = await recallOrProve(device, path);
  if (wrongCases.length === 0) return;
  throw new SetupNeeded(
    `${device.name} gives other results than the CPU for ${wrongCases.join(", ")}.`,
    `Update its driver, or use another --device. To try it again, delete ${path}.`,
  );
}
