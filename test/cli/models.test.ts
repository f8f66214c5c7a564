import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test, vi } from "vitest";
import { oneLine, run, start } from "../support/cli.ts";
import { clientsOf } from "../support/clients.ts";
import { copyOfDemo, DEMO, temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";

const bookWith = (model, usd) =>
  `prices: [{ model: ${model}, effective: 2025-01-01, source: ours, usdPerMillionTokens: { input: ${usd}, cached: ${usd}, output: ${usd} } }]`;

slowTest(
  "two models load on first use, are billed at their own prices in one ledger, and SIGHUP reloads those",
  async () => {
    const [folder, copy] = [temporaryFolder(), copyOfDemo()];
    const write = (name, text) => writeFileSync(join(folder, name), text);
    write("first.yaml", bookWith("demo", 1));
    write("second.yaml", bookWith(basename(copy), 2));
    const models = { demo: { prices: "first.yaml" }, [copy]: { prices: "second.yaml", names: ["claude-*"] } };
    write("runtime.yaml", JSON.stringify({ dataDir: "data", tools: [], port: 0, models }));
    const env = { RUNTIME_CONFIG: join(folder, "runtime.yaml"), RUNTIME_DATA_DIR: join(folder, "data") };
    const server = start(["serve", "--json"], env);
    const log = [];
    createInterface(server.stderr).on("line", (line) => log.push(JSON.parse(line)));
    const { ask } = clientsOf(JSON.parse((await once(createInterface(server.stdout), "line"))[0]));
    const loaded = () => log.filter(({ placement }) => placement).map(({ model }) => model);
    async function usdPerMillion(model) {
      const { usage, output_text } = await ask({ model, input: "Who are you?" });
      expect(output_text).toMatch(/^I am demo/);
      return Number(usage.cost_pico_usd) / usage.total_tokens / 1e6;
    }
    async function reload(said) {
      server.kill("SIGHUP");
      await vi.waitUntil(() => log.at(-1).msg.startsWith(said), { timeout: 30_000 });
    }

    expect([await usdPerMillion("claude-haiku"), loaded()]).toEqual([2, [basename(copy)]]);
    expect([await usdPerMillion("demo"), loaded()]).toEqual([1, [basename(copy), "demo"]]);
    write("first.yaml", bookWith("demo", 3));
    write("second.yaml", "prices: [");
    await reload("prices were not reloaded");
    expect(await usdPerMillion("demo")).toBe(1);
    write("second.yaml", bookWith(basename(copy), 2));
    await reload("prices reloaded");
    expect(await usdPerMillion("demo")).toBe(3);
    server.kill("SIGTERM");
    expect(await once(server, "close")).toEqual([0, null]);
    expect((await run(["audit", "verify"], { env })).stdout).toMatch(/^CONSISTENT: 4 entries/);
  },
);

test("list shows what was pulled, and rm removes that and nothing else", async () => {
  const files = filesIn(DEMO, "onnx/");
  const hub = await startHub("someone/tiny", files);
  const modelsDir = temporaryFolder();
  const env = { HF_ENDPOINT: hub.url, RUNTIME_MODELS_DIR: modelsDir, RUNTIME_TOOLS: "none" };
  mkdirSync(join(modelsDir, "my/notes"), { recursive: true });
  writeFileSync(join(modelsDir, "my/notes/diary.txt"), "Mine");
  expect((await run(["list"], { env })).stdout).toMatch(/holds no models/);
  await run(["pull", "someone/tiny"], { env });
  expect((await run(["list"], { env })).stdout).toMatch(/^Model .*\nsomeone\/tiny .* [\d.]+ [kM]B\n$/);

  for (const name of ["my/notes", "..", modelsDir, "demo"])
    expect(await run(["rm", "someone/tiny", name], { env })).toEqual(oneLine(/holds no model/));
  expect(await run(["rm", "someone/tiny"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Removed someone/),
  });
  expect(["someone/tiny", "my/notes/diary.txt"].map((path) => existsSync(join(modelsDir, path)))).toEqual([
    false,
    true,
  ]);
});
