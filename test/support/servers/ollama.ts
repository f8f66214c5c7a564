/** Ollama's own server with `small`. `TEST_OLLAMA` is the path of its program; without it, tests skip. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { smallGguf } from "../models/gguf.ts";
import { loopback } from "./loopback.ts";

export const hasOllama = Boolean(process.env.TEST_OLLAMA);

/** The model is created and not yet loaded. */
export async function startOllama(contextTokens) {
  const home = await mkdtemp(join(tmpdir(), "runtime-ollama-"));
  await writeFile(join(home, "Modelfile"), `FROM ${await smallGguf("f16")}\nPARAMETER num_thread 1\n`);
  const { url, close } = await loopback(() => undefined);
  await close();
  // Without OLLAMA_NO_CLOUD, it asks ollama.com for recommended models.
  const env = { HOME: home, OLLAMA_HOST: url, OLLAMA_NO_CLOUD: "1", OLLAMA_CONTEXT_LENGTH: String(contextTokens) };
  const child = spawn(process.env.TEST_OLLAMA, ["serve"], { env });
  const exited = once(child, "exit");
  // Not SIGKILL, which would leave the process that runs the model.
  const stop = () => child.kill("SIGTERM");
  process.once("exit", stop);
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (log += text));
  while (!(await fetch(`${url}/api/version`).catch(() => undefined))?.ok) {
    if (await Promise.race([exited, sleep(100)])) throw new Error(`Ollama did not start:\n${log}`);
  }
  await promisify(execFile)(process.env.TEST_OLLAMA, ["create", "small"], { env, cwd: home });
  return {
    url,
    log: () => log,
    async close() {
      process.off("exit", stop);
      stop();
      await exited;
      await rm(home, { recursive: true });
    },
  };
}
