/** gpt-oss-20b in each form that CUDA gets. At full size, the weights are a sparse file of zeros, which takes no disk. */
import { mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { readArchitecture } from "../../src/weights/convert/architecture.ts";
import { convertedSize } from "../../src/weights/convert/convert.ts";
import { GraphBuilder } from "../../src/weights/convert/graph-builder.ts";
import { recipeNameFor } from "../../src/weights/convert/recipe.ts";
import { partialPath } from "../../src/weights/download.ts";
import { temporaryFolder } from "../support/files.ts";
import { MARKERS } from "../support/models/o200k.ts";
import { GPT_OSS_20B, writeRandomCheckpoint } from "../support/models/random-checkpoint.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { GENAI_CONFIG, planPublishedExport } from "./published-export.ts";

/** With gpt-oss's control tokens in it, the runtime takes its built-in vocabulary. */
const TOKENIZER = JSON.stringify({
  added_tokens: Object.entries(MARKERS).map(([content, id]) => ({ id, content, special: true })),
  decoder: { type: "ByteLevel" },
  model: { vocab: {} },
});

const EXPORT_REPOSITORY = "onnxruntime/gpt-oss-20b-onnx";
const EXPORT_FOLDER = "cuda/cuda-int4-kquant-block-32-mixed";
/** The hash is that of `head -c 11900000000 /dev/zero | sha256sum`. */
const EXPORT_WEIGHTS = {
  path: `${EXPORT_FOLDER}/model.onnx.data`,
  size: 11_900_000_000,
  hash: "dd16642313cba12ecc068c70629a4c28cfa86ee7581fe2767606abe468d9d6ee",
};
const LAST_BYTES = Buffer.alloc(2 ** 20);

/** On tmpfs, reading a hole takes no memory. On a disk, every load would fill the page cache with 12 GB of zeros. */
function folderForSparseFiles() {
  const folder = mkdtempSync("/dev/shm/harmony-runtime-");
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

function writeSparse(path, bytes) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "");
  truncateSync(path, bytes);
}

function writeModel(files, weightBytes) {
  const folder = folderForSparseFiles();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  writeSparse(join(folder, "model.onnx.data"), weightBytes);
  return folder;
}

const exportFiles = () => ({
  "model.onnx": planPublishedExport().encode(),
  "genai_config.json": JSON.stringify(GENAI_CONFIG),
  "tokenizer.json": TOKENIZER,
});

export const writePublishedExport = () => writeModel(exportFiles(), EXPORT_WEIGHTS.size);

/** The converter's own graph for `--precision int4`. Converting the weights too would take minutes, and 14 GB. */
export async function writeConversion() {
  const config = join(temporaryFolder(), "config.json");
  writeFileSync(config, JSON.stringify(GPT_OSS_20B));
  const { bytes, graph } = convertedSize(await readArchitecture(config), recipeNameFor("int4", "cuda"));
  const encoded = Object.assign(new GraphBuilder(), { graph }).encode();
  return writeModel({ "model.onnx": encoded, "config.json": readFileSync(config), "tokenizer.json": TOKENIZER }, bytes);
}

/**
 * Serves the export to `machine`, which finds all but the end of its weights left by an interrupted download. The hub
 * awaits `meanwhile` before it sends the rest.
 */
export async function publishExport(machine, meanwhile) {
  const { path, size, hash } = EXPORT_WEIGHTS;
  const small = Object.entries(exportFiles()).map(([name, bytes]) => [`${EXPORT_FOLDER}/${name}`, Buffer.from(bytes)]);
  const hub = await startHub(EXPORT_REPOSITORY, { ...Object.fromEntries(small), [path]: LAST_BYTES });
  hub.sizes[path] = size;
  hub.hashes[path] = hash;
  hub.fault = (asked, _, reply) => asked === path && meanwhile().finally(() => reply.end(LAST_BYTES));
  machine.env.RUNTIME_MODELS_DIR = folderForSparseFiles();
  const target = join(machine.env.RUNTIME_MODELS_DIR, EXPORT_REPOSITORY, path);
  writeSparse(partialPath(target, EXPORT_WEIGHTS), size - LAST_BYTES.length);
  machine.env.HF_ENDPOINT = hub.url;
  return hub;
}

export const CHECKPOINT_REPOSITORY = "openai/gpt-oss-20b";

/** Serves a checkpoint that is small enough to convert in seconds: two narrow layers, and the whole vocabulary. */
export async function publishCheckpoint(machine) {
  const folder = temporaryFolder();
  await writeRandomCheckpoint(folder, { layers: 2, hidden_size: 128, intermediate_size: 128 });
  const hub = await startHub(CHECKPOINT_REPOSITORY, { ...filesIn(folder), "tokenizer.json": Buffer.from(TOKENIZER) });
  machine.env.HF_ENDPOINT = hub.url;
  return hub;
}
