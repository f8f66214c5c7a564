/** What users do with a card, and what must hold. Each scenario takes a new machine. */
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { ids } from "../support/models/o200k.ts";
import { CHECKPOINT_REPOSITORY, publishCheckpoint, publishExport } from "./models.ts";

const REPLY = ids("assistant<|channel|>final<|message|>Hello there.<|return|>");
/** What the plan leaves to the driver, of which the stand-in takes none. */
const DRIVER_BYTES = 400e6;
const OUTPUT_TOKENS = 100;

const waitFor = (read) => expect.poll(read, { timeout: 200_000, interval: 20 });

/** Waits for the load, and returns its placement. A wrong one ends the scenario here, since its replies may never end. */
async function expectSoundLoad(machine, { output, isRunning }) {
  const findLine = () => output.stderr.match(/^.*"placement":.*\n/m)?.[0];
  const hasFault = () => machine.counters().illegalCalls + machine.counters().refusedAllocations > 0;
  await waitFor(() => findLine() !== undefined || !isRunning() || hasFault()).toBe(true);
  // The counters are in a file, and can be ahead of the pipe that says which call it was.
  if (machine.counters().illegalCalls > 0) await waitFor(() => output.stderr).toMatch(/CUDA: illegal .*\n/);
  expectNoFaultyCall(machine, output);
  expect(findLine(), `a crash or an error:\n${output.stderr}`).toBeDefined();
  const { placement } = JSON.parse(findLine());
  expect(placement.device, placement.reason).toBe("cuda");
  expect(Object.keys(placement.cpu_operators).join(), "operators left on the CPU").toBe("");
  expect(placement).toMatchObject({ no_batching_reason: null, graph_capture: true });
  return placement;
}

function expectNoFaultyCall(machine, { stderr }) {
  const { illegalCalls, refusedAllocations } = machine.counters();
  expect(illegalCalls, `illegal calls:\n${stderr}`).toBe(0);
  expect(refusedAllocations, "memory past the plan").toBe(0);
}

async function expectSoundEnd(machine, { ended }, placement) {
  const { status, stderr } = await ended;
  expectNoFaultyCall(machine, { stderr });
  expect(status, `a crash or an error:\n${stderr}`).toBe(0);
  const plannedBytes = placement.weight_bytes + placement.cache_bytes + placement.working_bytes - DRIVER_BYTES;
  expect(machine.counters().peakBytes, "memory past the plan").toBeLessThanOrEqual(plannedBytes);
}

function startChat(machine, ...flags) {
  Object.assign(machine.env, { RUNTIME_LOG_LEVEL: "info", STAND_IN_REPLY: REPLY.join(",") });
  return machine.start("chat", "--yes", ...flags, "Hi");
}

async function expectAnswer(machine, chat) {
  await expectSoundEnd(machine, chat, await expectSoundLoad(machine, chat));
  expect(chat.output.stdout).toBe("Hello there.\n");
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
  await waitFor(() => mapped !== "" || !chat.isRunning()).toBe(true);
  const isLoaded = mapped.includes("libonnxruntime.so");
  expect(isLoaded, `onnxruntime stays loaded during the download:\n${chat.output.stderr}`).toBe(true);
  await expectAnswer(machine, chat);
}

export async function chatAfterConversion(machine, precision) {
  await publishCheckpoint(machine);
  await expectAnswer(machine, startChat(machine, "--model", CHECKPOINT_REPOSITORY, "--precision", precision));
}

/** Each run has ids of its own. Odd runs take them from those that the stand-in generates, so that some are drafted. */
function promptFor(run, tokens) {
  const idAt = (at) => (run % 2 === 0 ? 2000 + ((run * 7919 + at) % 190_000) : 100 + ((run * at) % 1400));
  return Array.from({ length: tokens }, (_, at) => idAt(at + tokens));
}

/** Sends a prompt of each length at once, and expects every reply whole. */
async function completeTogether(machine, url, lengths) {
  const complete = async (tokens, run) => {
    const reply = await fetch(`${url}/v1/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ prompt: promptFor(run, tokens), max_tokens: OUTPUT_TOKENS, seed: run }),
    });
    const { usage, error } = await reply.json();
    return error ?? [usage.prompt_tokens, usage.completion_tokens];
  };
  const replies = await Promise.all(lengths.map(complete));
  expect(machine.counters().refusedAllocations, "memory past the plan").toBe(0);
  expect(replies).toEqual(lengths.map((tokens) => [tokens, OUTPUT_TOKENS]));
}

export async function serveSeveralRuns(machine, folder) {
  const server = machine.start("serve", "--model", folder, "--device", "cuda", "--port", "0", "--json");
  const placement = await expectSoundLoad(machine, server);
  await waitFor(() => server.output.stdout).toMatch(/\n$/);
  const { url } = JSON.parse(server.output.stdout);

  await completeTogether(machine, url, new Array(8).fill(8));
  expect(machine.counters().mostReplayedRows, "runs in one replayed step").toBeGreaterThanOrEqual(4);

  // One run fills the context. With the others there are more runs than slots, and more tokens than the pool holds.
  const { context_tokens, cache_tokens, slots } = placement;
  const share = Math.ceil(cache_tokens / slots / 4);
  const others = Array.from({ length: slots + 1 }, (_, run) => Math.min(share * (run + 1) + run, context_tokens >> 1));
  await completeTogether(machine, url, [...others, context_tokens - OUTPUT_TOKENS]);

  server.child.kill("SIGTERM");
  await expectSoundEnd(machine, server, placement);
}

export async function refuseBeforeDownload(machine, message) {
  const hub = await publishCheckpoint(machine);
  const { status, stderr } = await startChat(machine, "--model", CHECKPOINT_REPOSITORY, "--device", "cuda").ended;
  expect(hub.requests, "files downloaded for a GPU that cannot run them").toEqual([]);
  expect(stderr).toMatch(message);
  expect(status).toBe(1);
}
