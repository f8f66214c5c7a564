import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { onTestFinished } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { decodeOnnx, encodeOnnx } from "../../src/weights/onnx-proto.ts";

export const DEMO = packagePath("models/demo");

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "harmony-runtime-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The demo model as onnxruntime-genai's builder exports it, which is how the published exports are made. */
export function copyOfDemo() {
  const folder = join(temporaryFolder(), "copy");
  cpSync(DEMO, folder, { recursive: true, filter: (path) => basename(path) !== "config.json" });
  cpSync(packagePath("test/engine/fixtures/builder-export"), folder, { recursive: true });
  return folder;
}

/** That export, with its graph changed by `edit`. */
export function editedDemo(edit) {
  const folder = copyOfDemo();
  const path = join(folder, "model.onnx");
  const model = decodeOnnx(readFileSync(path));
  edit(model.graph);
  writeFileSync(path, encodeOnnx(model));
  return folder;
}
