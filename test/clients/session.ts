/** One run of a client, from an empty home folder, against the real server around a scripted model. */
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decode, encode } from "gpt-tokenizer/encoding/o200k_harmony";
import { pino } from "pino";
import { startTokenizer } from "../../src/model/tokenizer/tokenizer.ts";
import { scriptedEngine } from "../support/scripted-engine.ts";
import { serveEngine } from "../support/server.ts";
import { CONTEXT_TOKENS, MODEL } from "./model.ts";

const TIMEOUT_MS = 120_000;

const idsOf = (text) => encode(text, { allowedSpecial: "all" });

function sharedLength(ids, others) {
  const firstDifference = ids.findIndex((id, index) => id !== others[index]);
  return firstDifference < 0 ? ids.length : firstDifference;
}

/** `reply` turns a prompt's text into the model's. The engine caches its last sequence, as one slot would. */
export async function runSession(client, { question, files, reply, listFaults }) {
  const root = mkdtempSync(join(tmpdir(), "runtime-client-"));
  const [home, work, temporary] = ["home", "work", "tmp"].map((name) => join(root, name));
  for (const folder of [home, work, temporary]) mkdirSync(folder);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(work, name), text);

  const [prompts, logged] = [[], []];
  let held = [];
  const script = ({ prompt, guide }) => {
    prompts.push(decode(prompt));
    const text = reply({ prompt: prompts.at(-1), folder: work, isConstrained: guide !== undefined });
    const entry = { output: idsOf(text), cached: sharedLength(prompt.slice(0, -1), held) };
    held = [...prompt, ...entry.output.slice(0, -1)];
    return entry;
  };
  const tokenizer = await startTokenizer();
  const { server } = await serveEngine({
    name: MODEL,
    names: ["claude-*"],
    engine: scriptedEngine(script, { contextTokens: CONTEXT_TOKENS, idsOf }),
    tokenizer,
    dataDir: join(root, "data"),
    log: pino({}, { write: (line) => logged.push(JSON.parse(line)) }),
  });
  try {
    const { command, env, stdin } = client.prepare({ installed: client.install(), url: server.url, home, question });
    const options = {
      cwd: work,
      env: { PATH: process.env.PATH, HOME: home, TMPDIR: temporary, ...env },
      timeout: TIMEOUT_MS,
    };
    const ending = await new Promise((resolve) => {
      execFile(command[0], command.slice(1), options, (error, stdout, stderr) =>
        resolve({ exit: error === null ? 0 : (error.code ?? error.signal), stdout, stderr }),
      ).stdin.end(stdin);
    });
    const runs = logged.filter(({ msg }) => msg === "run settled");
    return { ...ending, prompts, runs, taskFaults: listFaults(prompts, work) };
  } finally {
    await server.close();
    await tokenizer.close();
    rmSync(root, { recursive: true, force: true });
  }
}
