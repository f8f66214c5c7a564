/** Files that users bring: prices, usage exports, and models. */
import { mkdtempSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { COUNTS } from "../../src/audit/reconcile/figures.ts";
import { readCsv } from "../../src/audit/reconcile/read-csv.ts";
import { readJson } from "../../src/audit/reconcile/read-json.ts";
import { readUsageFile } from "../../src/audit/reconcile/statement.ts";
import { weightMemory } from "../../src/engine/onnx/memory/weight-memory.ts";
import { packagePath } from "../../src/package-path.ts";
import { loadPrices } from "../../src/usage/prices/price-book.ts";
import { FLOAT_DTYPES, listTensors, product, readFloats } from "../../src/weights/convert/safetensors.ts";
import { encodeOnnx } from "../../src/weights/onnx-proto.ts";
import { readGraph } from "../../src/weights/read-graph.ts";
import { chunked, chunkSizes, mutatedJson, spliced, splicedText, UNTIMED, unlessRefused } from "./mutations.ts";

const folder = mkdtempSync(join(process.env.RUNTIME_DATA_DIR, "fuzz-"));
function saved(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const MODEL = "gpt-oss-20b";
const CATALOGUES = [
  { [`a/${MODEL}`]: { litellm_provider: "a", input_cost_per_token: 1e-7, output_cost_per_token: 5e-7 } },
  { data: [{ id: `a/${MODEL}`, pricing: { prompt: "0.0000001", completion: "0.0000005", internal_reasoning: "0" } }] },
  { a: { models: { [MODEL]: { cost: { input: 0.1, output: 0.5, reasoning: 0, cache_read: 0.05 } } } } },
  { prices: [{ model: MODEL, effective: "2026-07-01", source: "s", usdPerMillionTokens: { input: 1, output: "2" } }] },
];
const PRICE_SIGNS = [...":-[]{}\"'#.,= \n", "&a ", "*a", "!!binary ", ".inf", "1e999", "9".repeat(30), "2026-07-01"];
const priceFiles = fc.oneof(
  mutatedJson(CATALOGUES, ["id", "cost", "reasoning", "output_cost_per_reasoning_token", "usdPerCall", "prices"]).map(
    (data) => ["prices.json", JSON.stringify(data)],
  ),
  splicedText(
    [
      readFileSync(packagePath("config/prices.yaml"), "utf8"),
      "cost: &a\n  input: 0.1\n  output: 0.5\n  reasoning: 0\n",
    ],
    PRICE_SIGNS,
  ).map((text) => [`${MODEL}.yaml`, text]),
  splicedText(["[cost]\ninput = 0.1\noutput = 0.5\nreasoning = 0\n"], PRICE_SIGNS).map((it) => [`${MODEL}.toml`, it]),
);
const priceIn = async (name, text, priceFrom = null) =>
  (await loadPrices({ prices: saved(name, text), priceFrom }))(MODEL, "2030-01-01T00:00:00.000Z");

test("a price file gives rates that a ledger can hold, or none, or is refused", UNTIMED, () =>
  fc.assert(
    fc.asyncProperty(priceFiles, fc.constantFrom(null, null, "a"), async ([name, text], from) => {
      const price = await unlessRefused(() => priceIn(name, text, from));
      for (const rate of price ? [price.input, price.cached, price.output, price.reasoning] : [])
        expect(typeof rate === "bigint" && rate >= 0n && rate <= 10n ** 11n).toBe(true);
    }),
  ),
);

test.each([
  ["json", '{"cost":{"input":1,"output":1,"reasoning":{"toString":1}}}'],
  ["json", '{"cost":{"input":1,"output":1,"reasoning":[]}}'],
  ["json", `{"cost":{"output":1,"input":${"[".repeat(50_000)}${"]".repeat(50_000)}}}`],
  ["yaml", "cost: &a\n  output: 1\n  input: *a"],
])("a rate that is a list or a table is no price (%#)", (kind, text) =>
  expect(priceIn(`${MODEL}.${kind}`, text)).rejects.toThrow(/rate of .* is no price/),
);

const BUCKETS = {
  has_more: false,
  data: [{ start_time: 1904256000, end_time: 1904342400, results: [{ input_tokens: 12, num_model_requests: 1 }] }],
};
const REPLY = { id: "r1", created: 1904256000, usage: { prompt_tokens: 12, completion_tokens: 3, cost: 0.5 } };
const tables = splicedText(
  [
    '\ufeffDate,Input Tokens,Cost (USD)\r\n5/6/2030,"1,234",$1.50\r\n5/13/2030,"1,000,000","$1,234.25"\r\n',
    "sep=;\ndate;inputTokens;cost\n06.05.2030;1.234;1,50 $\n13.05.2030;1.000.000;1.234,25 $\nSumme;1.001.234;1.235,75",
    "id,time,input,cached,output\na,2030-05-06T18:38:09.000+0530,9,2,3\nb,6 May 2030 9:08 PM,1,0,1.0E+00",
    "start,end,requests,input\n2030-05-06,2030-05-07,1,2\n47616,47617.5,3,4",
  ],
  [...',;\t"\n\r.-:$( ', "0", "99", "9".repeat(20), "e9999", "E-999", "+99", "Total", "n/a", "13", "60"],
);
const logs = fc.oneof(
  mutatedJson([BUCKETS, [REPLY, REPLY]], ["data", "usage", "id", "date", "cost", "input_tokens"]).map((it) =>
    JSON.stringify(it, null, 1),
  ),
  splicedText([`${JSON.stringify(REPLY)}\n${JSON.stringify(BUCKETS)}\n`], [...'{}[]",:\n-', "e99", "9".repeat(20)]),
);
const statementIn = (text, zone = "UTC") => readUsageFile(saved("usage", text), { zone });

test("a usage file gives exact counts and real times, or is refused", UNTIMED, () =>
  fc.assert(
    fc.asyncProperty(fc.oneof(tables, logs), fc.constantFrom("UTC", "America/New_York"), async (text, zone) => {
      for (const row of (await unlessRefused(() => statementIn(text, zone)))?.rows ?? []) {
        expect(COUNTS.filter((count) => !Number.isSafeInteger(row[count]) || row[count] < 0)).toEqual([]);
        expect(row.startMs).toBeLessThan(row.endMs);
      }
    }),
  ),
);

test("a usage file has the same rows however it arrives", UNTIMED, () => {
  const files = fc.oneof(
    tables.map((text) => [text, (chunks, into) => readCsv(text, chunks, {}, into)]),
    logs.map((text) => [text, (chunks, into) => readJson(chunks, {}, into)]),
  );
  return fc.assert(
    fc.asyncProperty(files, chunkSizes, async ([text, read], sizes) => {
      const rowsOf = (chunks) => {
        const source = { rows: [], columns: new Map(), skipped: [], isCutShort: false };
        return read(chunks, source).then(
          () => source,
          () => "refused",
        );
      };
      expect(await rowsOf(chunked([...text], sizes).map((it) => it.join("")))).toEqual(await rowsOf([text]));
    }),
  );
});

test.each([
  ["a count that a double would round", "id,input\na,9007199254740993", /input on line 2.* is too large/],
  ["a cell of any length", `id,time,input\na,1${" ".repeat(100_000)}1,1`, /time on line 2 has 100002 characters/],
])("%s is refused", (_, text, message) => expect(statementIn(text)).rejects.toThrow(message));

const HEADER = {
  __metadata__: { format: "pt" },
  a: { dtype: "F32", shape: [2, 3], data_offsets: [0, 24] },
  b: { dtype: "BF16", shape: [4], data_offsets: [24, 32] },
  c: { dtype: "F16", shape: [], data_offsets: [32, 34] },
};
function safetensorsOf(header) {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, Buffer.alloc(34, 60)]);
}
const splicedBytes = (...samples) =>
  spliced(
    samples.map((bytes) => [...bytes]),
    fc.nat(255),
  ).map((bytes) => Buffer.from(bytes));

test("each tensor of a safetensors file lies within it and has its shape, or the file is refused", UNTIMED, () => {
  const headers = mutatedJson([HEADER], ["dtype", "shape", "data_offsets", "d", "__proto__"]);
  return fc.assert(
    fc.asyncProperty(fc.oneof(headers.map(safetensorsOf), splicedBytes(safetensorsOf(HEADER))), async (bytes) => {
      const tensors = await unlessRefused(() => listTensors(saved("model.safetensors", bytes)));
      for (const tensor of tensors?.values() ?? []) {
        expect(tensor.offset).toBeLessThanOrEqual(bytes.length);
        const floats = FLOAT_DTYPES.includes(tensor.dtype) && (await unlessRefused(() => readFloats(tensor)));
        if (floats) expect(floats.length).toBe(product(tensor.shape));
      }
    }),
  );
});

test("a tensor of an unknown type cannot end before it starts", async () => {
  const file = saved("model.safetensors", safetensorsOf({ a: { dtype: "I64", shape: [1], data_offsets: [900, 8] } }));
  await expect(listTensors(file)).rejects.toThrow(/gives -892 bytes to a/);
});

const weights = saved("weights", Buffer.alloc(24));
function onnxOf(place) {
  const external = Object.entries({ location: "weights", offset: "8", length: "16", ...place });
  const tensor = { name: "w", type: 1, dims: [4], external: external.map(([key, value]) => ({ key, value })) };
  const nodes = [{ op: "Add", inputs: ["x", "w"], outputs: ["y"], attributes: [{ name: "a", type: 7, ints: [1] }] }];
  return encodeOnnx({ irVersion: 10, opsets: [{ version: 21 }], graph: { name: "g", nodes, initializers: [tensor] } });
}

test("an ONNX graph has no more weights than its files hold, or is refused", UNTIMED, () => {
  const real = readFileSync(packagePath("test/engine/fixtures/builder-export/model.onnx"));
  const data = saved(
    "model.onnx.data",
    readFileSync(packagePath("test/engine/fixtures/builder-export/model.onnx.data")),
  );
  const graphs = fc.oneof({ weight: 9, arbitrary: splicedBytes(onnxOf()) }, splicedBytes(real));
  return fc.assert(
    fc.asyncProperty(graphs, async (bytes) => {
      const graph = await unlessRefused(() => readGraph(saved("model.onnx", bytes)));
      const size = graph ? weightMemory(graph, "cuda", new Set()).residentBytes : 0;
      expect(size).toBeGreaterThanOrEqual(0);
      // Weights may share their bytes, and a device has a copy for each.
      const fileBytes = bytes.length + statSync(weights).size + statSync(data).size;
      expect(size).toBeLessThanOrEqual(fileBytes * (graph?.initializers.length ?? 0));
    }),
  );
});

test.each([{ length: "1x" }, { offset: "-8" }, { location: "" }])("weights at %j are refused", (place) =>
  expect(readGraph(saved("model.onnx", onnxOf(place)))).rejects.toMatchObject({ code: "model_damaged" }),
);
