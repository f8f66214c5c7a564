import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/settings/load.ts";
import { listModels } from "../../src/settings/models.ts";
import { loadPrices } from "../../src/usage/prices/price-book.ts";
import { temporaryFolder } from "../support/files.ts";

function fileWith(text, name = "runtime.yaml") {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, text);
  return path;
}

const TWO = `
threads: 3
models:
  gpt-oss-20b:
  gpt-oss-120b:
    engine: chat
    engineUrl: https://provider.example
    engineKey: \${PROVIDER_KEY}
    prices: provider.yaml
    remote: { retries: 1 }
`;
const listed = async (options, env = { PROVIDER_KEY: "secret" }) =>
  listModels(await loadSettings({ config: fileWith(TWO), ...options }, env), env);

test("each entry has its own engine and prices, and the shared settings for the rest", async () => {
  expect(await listed({})).toMatchObject([
    { model: "gpt-oss-20b", engine: "onnx", threads: 3, prices: null },
    {
      ...{ model: "gpt-oss-120b", engine: "chat", engineUrl: ["https://provider.example"], engineKey: "secret" },
      prices: expect.stringMatching(/.+provider\.yaml$/),
      remote: { retries: 1, connectSeconds: 10 },
    },
  ]);
  await expect(listed({}, {})).rejects.toThrow("models.gpt-oss-120b uses the variable PROVIDER_KEY, which is not set");
});

test("--model picks the first among them, or adds one whose engine and key no entry inherits", async () => {
  expect((await listed({ model: "gpt-oss-120b" })).map(({ model }) => model)).toEqual(["gpt-oss-120b", "gpt-oss-20b"]);
  const own = { model: "small", engine: "vllm", engineUrl: ["http://127.0.0.1:9"], engineKey: "other" };
  expect(await listed(own)).toMatchObject([
    own,
    { engine: "onnx", engineKey: null, engineUrl: [] },
    { engineKey: "secret" },
  ]);
});

test.each([
  ["models:\n  small: { engineUrl: http://127.0.0.1:9 }", /models.small.*both an engineUrl and an engine/],
  ["models:\n  small: { tools: python }", /models.small.*tools/],
  ["cors: [https://app.example/]", /cors.*no path/],
])("%j is refused", async (text, message) => {
  await expect(loadSettings({ config: fileWith(text) }, {})).rejects.toThrow(message);
});

test.each(["\r", "\r\n", "\n"])("settings and prices after a comment are read with %j as the line end", async (end) => {
  const config = fileWith(["# Ours", "port: 1234", "limits:", "  rounds: 7"].join(end));
  expect(await loadSettings({ config }, {})).toMatchObject({ port: 1234, limits: { rounds: 7 } });
  const lines = [
    "# Ours",
    "prices:",
    "  - model: m",
    "    effective: 2025-01-01",
    "    source: ours",
    "    usdPerMillionTokens: { input: 1, output: 2 }",
  ];
  const book = await loadPrices({ prices: fileWith(lines.join(end), "prices.yaml"), priceFrom: null });
  expect(book("m", "2030-01-01")).toMatchObject({ input: 1_000_000n, output: 2_000_000n });
});
