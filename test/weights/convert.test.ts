import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { readArchitecture } from "../../src/weights/convert/architecture.ts";
import { convertCheckpoint, convertedSize } from "../../src/weights/convert/convert.ts";
import { GraphWriter } from "../../src/weights/convert/graph-writer.ts";
import { storeColumns } from "../../src/weights/convert/layouts.ts";
import { banded, floatBand } from "../../src/weights/convert/matrix.ts";
import { PRECISIONS } from "../../src/weights/convert/precisions.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { readGraph } from "../../src/weights/read-graph.ts";
import { start } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { writeRandomCheckpoint } from "../support/models/random-checkpoint.ts";
import { filesIn } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";
import { checkpoint, editTensors } from "./checkpoints.ts";

const SHARD = "model-00000-of-00001.safetensors";
const NORM = "model.norm.weight";

async function converted(source, precision = "int4", options = {}) {
  const output = join(temporaryFolder(), "output");
  await convertCheckpoint(source, output, precision, options);
  return output;
}

async function expectRefusal(source, message, precision = "int4") {
  const output = join(temporaryFolder(), "output");
  await expect(convertCheckpoint(source, output, precision)).rejects.toMatchObject({
    name: "RuntimeError",
    message: expect.stringMatching(message),
  });
  expect(existsSync(output)).toBe(false);
}

test.each([
  ["llama3", "MatMulNBits QuickGelu MatMulNBits Mul MatMulNBits"],
  ["gpt-oss", "Reshape Gemm QMoE"],
])("a layer of %s has no node for a bias, a sum or a rotation", async (name, network) => {
  const { nodes } = await readGraph(join(await converted(checkpoint(name)), "model.onnx"));
  const norm = "SkipSimplifiedLayerNormalization";
  const ending = `${norm} MatMulNBits GroupQueryAttention MatMulNBits ${norm} ${network} ${norm} Gather MatMulNBits`;
  expect(nodes.map(({ op }) => op).join(" ")).toContain(ending);
});

test("a tied head shares the embeddings' bytes", async () => {
  const { initializers } = await readGraph(join(await converted(checkpoint("qwen3")), "model.onnx"));
  const [head, table] = ["logits.levels", "embeddings.levels"].map((name) =>
    initializers.find((it) => it.name === name),
  );
  expect(head.external).toEqual(table.external);
});

test.each(PRECISIONS)(
  "the size of %s is known from config.json alone, and progress ends at its total",
  async (precision) => {
    const [source, shares] = [checkpoint("gpt-oss-mxfp4"), []];
    const output = await converted(source, precision, { onBytes: (done, total) => shares.push(done / total) });
    const model = await readArchitecture(join(source, "config.json"));
    expect(convertedSize(model, precision).bytes).toBe(statSync(join(output, "model.onnx.data")).size);
    expect([shares.length > 10, shares.indexOf(1)]).toEqual([true, shares.length - 1]);
  },
);

test("a matrix of several bands is transposed whole", async () => {
  const [rows, columns, folder, writer] = [2100, 1024, temporaryFolder(), new GraphWriter()];
  const band = (first, count) => floatBand(new Float32Array(count * columns).map((_, at) => first * columns + at));
  storeColumns(writer, ELEMENT.float32, banded(rows, columns, band));
  await writer.write(folder);
  const expected = new Float32Array(rows * columns).map((_, at) => (at % rows) * columns + Math.floor(at / rows));
  expect(readFileSync(join(folder, "model.onnx.data")).equals(Buffer.from(expected.buffer))).toBe(true);
});

test.each([
  [{ model_type: "gemma3" }, /model_type "gemma3" \(expected one of "gpt_oss"/],
  [{ hidden_act: "gelu" }, /hidden_act "gelu"/],
  [{ quantization_config: { quant_method: "awq" } }, /quantization_config.quant_method "awq"/],
  [{ rope_scaling: { type: "dynamic", factor: 2 } }, /rope_type "dynamic"/],
  [{ rope_parameters: { rope_type: "llama3", factor: 8 } }, /has no low_freq_factor/],
  [{ rope_scaling: { factor: 8 } }, /has no rope_type/],
  [{ partial_rotary_factor: 0.5 }, /partial_rotary_factor 0.5/],
  [{ hidden_size: undefined }, /has no hidden_size/],
  [{ intermediate_size: 40 }, /intermediate_size 40.*multiple of 16/],
  [{ head_dim: 24 }, /head_dim 24/],
  [{ num_key_value_heads: 3 }, /num_key_value_heads 3/],
  [{ layer_types: ["full_attention"] }, /layer_types.*each of 2 layers/],
  [{ vocab_size: 33 }, /embed_tokens.weight of shape \[32,64\], where config.json calls for \[33,64\]/],
  [{ num_hidden_layers: 3 }, /has no tensor model.layers.2/],
  [{ num_hidden_layers: 1 }, /tensor model.layers.1.* does not account for/],
])("a config.json with %j is refused, with the cause", (changes, message) =>
  expectRefusal(checkpoint("llama", changes), message),
);

test.each([
  [
    "a Git LFS pointer",
    SHARD,
    (path) => writeFileSync(path, "version https://git-lfs.github.com/spec/v1"),
    /Git LFS pointer/,
  ],
  ["an empty shard", SHARD, (path) => truncateSync(path), /no readable safetensors header/],
  [
    "a shard cut short",
    SHARD,
    (path) => truncateSync(path, statSync(path).size - 1),
    /00000-of-00001.safetensors is cut short/,
  ],
  ["a missing shard", SHARD, rmSync, /00000-of-00001.safetensors is missing/],
  [
    "an index that leaves the folder",
    "model.safetensors.index.json",
    (path) => writeFileSync(path, '{"weight_map": {"a": "../b"}}'),
    /a file beside the index/,
  ],
  [
    "a config.json that is not JSON",
    "config.json",
    (path) => writeFileSync(path, "<html>"),
    /config.json cannot be read/,
  ],
])("%s is refused, with the cause", async (_, file, damage, message) => {
  const source = checkpoint("gpt-oss-mxfp4");
  damage(join(source, file));
  await expectRefusal(source, message);
});

test.each([
  ["a NaN", (tensor) => tensor.bytes.set([0xc0, 0x7f]), /value in model.norm.weight that is not a finite number/],
  ["a value that float16 cannot hold", (tensor) => tensor.bytes.set([0x00, 0x48]), /too large for float16/],
  [
    "an unknown type",
    (tensor) => Object.assign(tensor, { dtype: "F8_E4M3" }),
    /model.norm.weight is stored as F8_E4M3/,
  ],
  ["too few bytes", (tensor) => Object.assign(tensor, { dtype: "F32" }), /gives 128 bytes to model.norm.weight/],
])("a tensor with %s is refused, with the cause", async (_, damage, message) => {
  const source = checkpoint("llama");
  await editTensors(join(source, "model.safetensors"), (tensors) => damage(tensors[NORM]));
  await expectRefusal(source, message, "fp16");
});

test("a disk that fills up is named, and the earlier conversion stays whole", async () => {
  const source = checkpoint("llama");
  const output = await converted(source);
  const before = filesIn(output);
  const onBytes = (done, total) => {
    if (done > total / 2) throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
  };
  await expect(convertCheckpoint(source, output, "fp32", { onBytes })).rejects.toMatchObject({ code: "disk_full" });
  expect(filesIn(output)).toEqual(before);
});

test("what an earlier or a killed conversion has left is cleared by the next", async () => {
  const output = temporaryFolder();
  mkdirSync(join(output, ".converting"));
  writeFileSync(join(output, ".converting", "left"), "");
  writeFileSync(join(output, "chat_template.jinja"), "");
  await convertCheckpoint(checkpoint("llama"), output, "int4");
  expect(readdirSync(output).sort()).toEqual(["config.json", "model.onnx", "model.onnx.data", "tokenizer.json"]);
});

slowTest("Ctrl-C in mid-conversion leaves no file and no lock", async () => {
  const [source, modelsDir] = [checkpoint("gpt-oss-mxfp4"), temporaryFolder()];
  await writeRandomCheckpoint(source, { layers: 1, hidden_size: 1024, intermediate_size: 1024, vocab_size: 64 });
  const child = start(["pull", source, "--device", "cpu", "--precision", "int8"], { RUNTIME_MODELS_DIR: modelsDir });
  expect(String(await once(child.stderr, "data"))).toMatch(/convert/);
  child.kill("SIGINT");
  expect(await once(child, "close")).toEqual([null, "SIGINT"]);
  expect(globSync("**", { cwd: modelsDir, dot: true, onlyFiles: false })).toEqual([
    "local/",
    expect.stringMatching(/^local\/[\w-]+\/$/),
  ]);
});
