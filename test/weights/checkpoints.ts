import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../src/package-path.ts";
import { listTensors, readBytes } from "../../src/weights/convert/safetensors.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { safetensorsHeader } from "../support/models/random-checkpoint.ts";

export const FIXTURES = packagePath("test/weights/fixtures");

/** A copy of a fixture, with a tokenizer, and with `changes` to its config.json. */
export function checkpoint(name, changes = {}) {
  const folder = join(temporaryFolder(), name);
  cpSync(join(FIXTURES, name), folder, { recursive: true });
  cpSync(join(DEMO, "tokenizer.json"), join(folder, "tokenizer.json"));
  const path = join(folder, "config.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...changes }));
  return folder;
}

/** Rewrites a safetensors file. `edit` gets its tensors by name, each with a `dtype`, a `shape` and `bytes`. */
export async function editTensors(path, edit) {
  const tensors = {};
  for (const [name, stored] of await listTensors(path)) {
    const bytes = await readBytes(stored);
    tensors[name] = { ...stored, bytes, byteLength: bytes.length };
  }
  edit(tensors);
  writeFileSync(path, Buffer.concat([safetensorsHeader(tensors), ...Object.values(tensors).map(({ bytes }) => bytes)]));
}
