import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import OpenAI from "openai";
import { packagePath } from "../src/package-path.ts";

/** Each word is one token. */
const FILLER = "the river runs past the old mill and the field where the children play in the sun ";
const TASK = "Write a very long story about an otter.";

/** `runtime serve` in its own process, timed from outside by the official client. */
export async function wholeRuntime(model, contextTokens) {
  const flags = ["--model", model, "--device", "cpu", "--port", "0", "--context", String(contextTokens), "--json"];
  const dataDir = mkdtempSync(join(tmpdir(), "runtime-bench-")); // These rounds do not belong in the user's ledger.
  const startedMs = performance.now();
  const child = spawn(process.execPath, [packagePath("dist/src/cli/main.js"), "serve", ...flags], {
    env: {
      ...process.env,
      ...{ RUNTIME_LOG_LEVEL: "error", RUNTIME_SLOTS: "1", RUNTIME_DRAFTING: "false", RUNTIME_DATA_DIR: dataDir },
    },
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.on("exit", () => child.kill());
  const { url } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
  const readySeconds = (performance.now() - startedMs) / 1000;
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 });
  const request = (padding, tokens) => ({
    input: `Notes: ${FILLER.repeat(padding).split(" ").slice(0, padding).join(" ")}.\n\n${TASK}`,
    max_output_tokens: tokens,
    temperature: 0,
  });
  const unpaddedTokens = (await client.responses.create(request(1, 1))).usage.input_tokens - 1;

  return {
    readySeconds,
    async run(promptTokens, steps) {
      let [started, ended, response] = [0, 0, null];
      for await (const event of await client.responses.create({
        ...request(promptTokens - unpaddedTokens, steps + 1),
        stream: true,
      })) {
        if (event.type.endsWith(".delta")) ended = performance.now();
        started ||= ended;
        response = event.response ?? response;
      }
      const seconds = (ended - started) / 1000;
      const { input_tokens, output_tokens } = response.usage;
      if (input_tokens !== promptTokens || output_tokens !== steps + 1)
        throw new Error(`Wanted ${promptTokens} + ${steps + 1} tokens, got ${input_tokens} + ${output_tokens}.`);
      return seconds;
    },
    /** The peak on Linux; elsewhere, the size now. Sandboxes are other processes, and are not counted. */
    residentBytes() {
      if (process.platform !== "linux")
        return 1024 * Number(execFileSync("ps", ["-o", "rss=", "-p", String(child.pid)]));
      return 1024 * Number(readFileSync(`/proc/${child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1]);
    },
    async close() {
      child.kill();
      await once(child, "close");
      rmSync(dataDir, { recursive: true });
    },
  };
}
