/** llama.cpp's own server with `small`. `TEST_LLAMA_SERVER` is the path of its program; without it, tests skip. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { smallGguf } from "../models/gguf.ts";
import { loopback } from "./loopback.ts";

export const hasLlamaServer = Boolean(process.env.TEST_LLAMA_SERVER);

/** Resolves once the model is loaded. Later flags override ours: 2 slots of 2048 tokens, one thread, and /metrics. */
export async function startLlamaServer(flags = [], type = "f16") {
  const model = await smallGguf(type);
  const { url, port, close } = await loopback(() => undefined);
  await close();
  const ours = `--host 127.0.0.1 --port ${port} --alias small -c 4096 -np 2 -t 1 --metrics --no-webui --offline`;
  const child = spawn(process.env.TEST_LLAMA_SERVER, ["-m", model, ...ours.split(" "), ...flags]);
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (log += text));
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (await Promise.race([exited, sleep(100)])) throw new Error(`llama-server did not start:\n${log}`);
  }
  return {
    url,
    log: () => log,
    /** The server's own totals since it started: prompt tokens that it computed, and tokens that it generated. */
    async totals() {
      const text = await (await fetch(`${url}/metrics`)).text();
      const metric = (name) => Number(text.match(new RegExp(`^llamacpp:${name} (.*)$`, "m"))[1]);
      return { computed: metric("prompt_tokens_total"), generated: metric("tokens_predicted_total") };
    },
    async close() {
      process.off("exit", kill);
      kill();
      await exited;
    },
  };
}
