/** Models as llama.cpp reads them, made from the same checkpoints as our graphs. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { loadSettings } from "../../../src/settings/load.ts";
import { download } from "../../../src/weights/download.ts";
import { listRepository } from "../../../src/weights/hub.ts";
import { readHubSettings } from "../../../src/weights/hub-settings.ts";
import { derivedFolder } from "./derived.ts";
import { smollmContents } from "./gguf/smollm.ts";
import { writeGguf } from "./gguf/write.ts";

const SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];

/** The folder of `small`'s checkpoint. It is where `runtime pull` puts it, so that it is downloaded once. */
export async function smallCheckpoint(): Promise<string> {
  const folder = join((await loadSettings({}, process.env)).modelsDir, SMALL);
  const missing = FILES.filter((name) => !existsSync(join(folder, name)));
  if (missing.length === 0) return folder;
  const hub = readHubSettings(process.env);
  for (const file of await listRepository(hub, SMALL)) {
    if (!missing.includes(file.path)) continue;
    await download({ hub, repository: SMALL, file, path: join(folder, file.path), onBytes() {} });
  }
  return folder;
}

/** The path of `small` as a GGUF, with its tokenizer and chat template. Its types are those of `llama-quantize`. */
export async function smallGguf(type: "f16" | "q4_0"): Promise<string> {
  const sources = ["test/support/models/gguf/{checkpoint,encodings,write,smollm}.ts"];
  // llama-quantize keeps the head at Q6_K, or at Q8_0 where, as here, its rows are no multiple of 256.
  const types = { layers: type, head: type === "q4_0" ? "q8_0" : type };
  const folder = await derivedFolder({ name: `small-${type}-gguf`, sources, inputs: [types] }, async (draft) =>
    writeGguf(join(draft, "small.gguf"), await smollmContents(await smallCheckpoint(), types)),
  );
  return join(folder, "small.gguf");
}
