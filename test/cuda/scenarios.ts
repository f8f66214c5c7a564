/** What users do with a card, and what must hold. Each scenario takes a new machine. */
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { ids } from "../support/models/o200k.ts";
import { CHECKPOINT_REPOSITORY, publishCheckpoint, publishExport } from "./models.ts";

const REPLY = ids("assistant<|channel|>final<|message|>Hello there.<|return|>");
const RUNS = 4;
const PROMPT_TOKENS = 3000;
const OUTPUT_TOKENS = 300;

const waitFor = (read) => expect.poll(read, { timeout: 300_000, interval: 20 });

function placementIn(stderr) {
  const line = stderr.split("\n").find((it) => it.includes('"placement":'));
  expect(line, stderr).toBeDefined();
  return JSON.parse(line).placement;
}

/** The end of every scenario that loads a model. */
function expectSoundRun(machine, { status, stderr }) {
  const placement = placementIn(stderr);
  const { illegalCalls, refusedAllocations } = machine.counters();
  expect(status, `a crash or an error:\n${stderr}`).toBe(0);
  expect(refusedAllocations, "memory past the plan").toBe(0);
  expect(placement.device, placement.reason).toBe("cuda");
  expect(placement.cpu_operators, "operators left on the CPU").toEqual({});
  expect(illegalCalls, `illegal calls:\n${stderr}`).toBe(0);
  expect(placement).toMatchObject({ no_batching_reason: null, graph_capture: true });
}

function startChat(machine, ...flags) {
  Object.assign(machine.env, { RUNTIME_LOG_LEVEL: "info", STAND_IN_REPLY: REPLY.join(",") });
  return machine.start("chat", "--yes", ...flags, "Hi");
}

async function expectAnswer(machine, chat) {
  const result = await chat.ended;
  expectSoundRun(machine, result);
  expect(result.stdout).toBe("Hello there.\n");
}

/** Whether a library that is unloaded crashes the provider depends on addresses, so the mapping itself is checked. */
export async function chatAfterDownload(machine) {
  let mapped = "";
  await publishExport(machine, async () => {
    chat.child.kill("SIGUSR2");
    await waitFor(() => chat.output.stderr).toContain("garbage collected");
    mapped = readFileSync(`/proc/${chat.child.pid}/maps`, "utf8");
  });
  const chat = startChat(machine);
  const { stderr } = await chat.ended;
  expect(mapped.includes("libonnxruntime.so"), `onnxruntime stays loaded during the download:\n${stderr}`).toBe(true);
  await expectAnswer(machine, chat);
}

export async function chatAfterConversion(machine, precision) {
  await publishCheckpoint(machine);
  await expectAnswer(machine, startChat(machine, "--model", CHECKPOINT_REPOSITORY, "--precision", precision));
}

async function completeTogether(url, promptTokens, outputTokens) {
  const complete = async (_, run) => {
    const prompt = Array.from({ length: promptTokens }, (_, at) => 2000 + 20_000 * run + at);
    const reply = await fetch(`${url}/v1/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ prompt, max_tokens: outputTokens, seed: run }),
    });
    return reply.json();
  };
  return Promise.all(Array.from({ length: RUNS }, complete));
}

export async function serveSeveralRuns(machine, folder) {
  const server = machine.start("serve", "--model", folder, "--device", "cuda", "--port", "0", "--json");
  const isReady = () => server.output.stdout.endsWith("\n");
  await waitFor(() => isReady() || !server.isRunning()).toBe(true);
  expect(machine.counters().refusedAllocations, "memory past the plan").toBe(0);
  expect(isReady(), server.output.stderr).toBe(true);
  const { url } = JSON.parse(server.output.stdout);

  const replies = await completeTogether(url, PROMPT_TOKENS, OUTPUT_TOKENS);
  expect(machine.counters().refusedAllocations, "memory past the plan").toBe(0);
  const usage = { prompt_tokens: PROMPT_TOKENS, completion_tokens: OUTPUT_TOKENS };
  expect(replies).toMatchObject(new Array(RUNS).fill({ usage }));

  const before = machine.counters();
  await completeTogether(url, 8, OUTPUT_TOKENS);
  const after = machine.counters();
  // A plain step of 24 layers launches over 400 kernels, which is 100 for each token of four runs.
  const launchesPerToken = (after.launches - before.launches) / (RUNS * OUTPUT_TOKENS);
  expect(launchesPerToken, "kernel launches for each token of several runs").toBeLessThan(25);
  expect(after.replays - before.replays, "replayed steps, with runs sharing them").toBeLessThan(2 * OUTPUT_TOKENS);

  server.child.kill("SIGTERM");
  expectSoundRun(machine, await server.ended);
}

export async function refuseBeforeDownload(machine, message) {
  const hub = await publishCheckpoint(machine);
  const { status, stderr } = await startChat(machine, "--model", CHECKPOINT_REPOSITORY, "--device", "cuda").ended;
  expect(hub.requests, "files downloaded for a GPU that cannot run them").toEqual([]);
  expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringMatching(message) });
}
