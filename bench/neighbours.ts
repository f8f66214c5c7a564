/**
 * A quiet key's time to its first token beside a key that loads the server, against the same beside an ordinary busy
 * key. Usage: npx tsx bench/neighbours.ts [--seconds 8] [--each] [case...]
 */
import { setMaxListeners } from "node:events";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { createClient, prepare } from "./neighbours/client.ts";
import { LOADS, ORDINARY, PYTHON, QUESTION } from "./neighbours/loads.ts";
import { HEAP_MB, startDemo } from "./neighbours/server.ts";

const MOST_RATIO = 3;
const MOST_TURN_MS = 100;
const PAUSE_MS = 20;
/** In a second. It leaves room for the probe's own work. */
const IDLE_CPU_MS = 150;

const { values: flags, positionals } = parseArgs({
  options: { seconds: { type: "string", default: "8" }, each: { type: "boolean" } },
  allowPositionals: true,
});
const names = positionals.length > 0 ? positionals : Object.keys(LOADS);
const unknown = names.find((name) => !(name in LOADS));
if (unknown) throw new Error(`There is no case "${unknown}". The cases are ${Object.keys(LOADS).join(", ")}.`);

const ask = (rest) => prepare("/v1/responses", { input: QUESTION, stream: true, max_output_tokens: 8, ...rest });
const schema = { type: "object", properties: { answer: { type: "integer" } } };
const QUIET = {
  text: ask({}),
  schema: ask({ text: { format: { type: "json_schema", name: "n", schema } }, max_output_tokens: 16 }),
  python: ask({ tools: [PYTHON], max_output_tokens: 200 }),
};

/** A refusal with `Retry-After` is heeded only briefly. */
async function sendInLoop(send, requests, first, signal) {
  for (let at = first; !signal.aborted; at += 1) {
    const reply = await send(requests[at % requests.length]).catch(() => undefined);
    if (reply?.status !== 200) await setTimeout(PAUSE_MS);
  }
}

/** What the loud key has begun belongs to its case, and would get the next case's requests refused. */
async function probeUntilIdle(server) {
  const probes = [await server.readProbe()];
  do {
    await setTimeout(1000);
    probes.push(await server.readProbe());
  } while (probes.at(-1).cpuMs - probes.at(-2).cpuMs > IDLE_CPU_MS);
  const largest = (field) => Math.max(...probes.map((probe) => probe[field]));
  return { longestTurnMs: largest("longestTurnMs"), heapBytes: largest("heapBytes") };
}

async function measure(server, { connections, requests, quiet: kind = "text" }) {
  const hangUp = new AbortController();
  setMaxListeners(0, hangUp.signal);
  const [loud, quiet] = [createClient(server, "loud", hangUp.signal), createClient(server, "quiet")];
  const prepared = await requests(createClient(server, "loud").send);
  await server.readProbe();
  const loops = Array.from({ length: connections }, (_, at) => sendInLoop(loud.send, prepared, at, hangUp.signal));

  const [timesMs, errors] = [[], []];
  let slowestAdmissionMs = 0;
  for (const endMs = performance.now() + 1000 * flags.seconds; performance.now() < endMs; ) {
    const {
      status,
      text,
      admittedMs = 0,
      firstTokenMs,
    } = await quiet.send(QUIET[kind]).catch((error) => ({ text: error.message }));
    slowestAdmissionMs = Math.max(slowestAdmissionMs, admittedMs);
    const isServed = status === 200 && firstTokenMs !== undefined && !text.includes("response.failed");
    if (isServed && (kind !== "python" || text.includes("3543182"))) timesMs.push(firstTokenMs);
    else errors.push(text.slice(-300));
    await setTimeout(PAUSE_MS);
  }
  hangUp.abort();
  await Promise.all(loops);
  timesMs.sort((a, b) => a - b);
  const percentile = (share) => timesMs[Math.ceil(share * timesMs.length) - 1];
  const probe = await probeUntilIdle(server);
  return {
    ...probe,
    slowestAdmissionMs,
    errors,
    count: timesMs.length,
    p50: percentile(0.5),
    p99: percentile(0.99),
    ...loud,
  };
}

async function compare(server) {
  for (const request of Object.values(QUIET)) await createClient(server, "quiet").send(request);
  const table = {};
  const kinds = new Set(names.map((name) => LOADS[name].quiet ?? "text"));
  const baselines = Array.from(kinds, (quiet) => [`ordinary, for ${quiet}`, { ...ORDINARY, quiet }]);
  const usualByKind = {};
  for (const [name, load] of [...baselines, ...names.map((it) => [it, LOADS[it]])]) {
    const { p50, p99, count, errors, slowestAdmissionMs, longestTurnMs, heapBytes, statuses } = await measure(
      server,
      load,
    );
    const kind = load.quiet ?? "text";
    usualByKind[kind] ??= p99;
    const usualMs = usualByKind[kind];
    table[name] = {
      ...{ requests: count, "median ms": Math.round(p50), "p99 ms": Math.round(p99) },
      "slowest admission ms": Math.round(slowestAdmissionMs),
      ...{ ratio: Number((p99 / usualMs).toFixed(2)), errors: errors.length },
      ...{ "longest turn ms": Math.round(longestTurnMs), "heap MB": Math.round(heapBytes / 2 ** 20) },
      "loud key's replies": JSON.stringify(statuses).replace(/["{}]/g, ""),
    };
    if (errors.length > 0) console.error(`${name}: the quiet key got ${errors[0]}`);
    if (errors.length > 0 || !(p99 <= MOST_RATIO * usualMs) || longestTurnMs > MOST_TURN_MS) process.exitCode = 1;
  }
  console.table(table);
  console.log(`The server survived with a heap of ${HEAP_MB} MB. A turn of its event loop is in CPU time.`);
}

/** Sends each request of each case once, alone, to find which one holds the event loop. */
async function timeEach(server) {
  const { send } = createClient(server, "loud");
  await send(QUIET.text);
  for (const name of names) {
    for (const [at, request] of (await LOADS[name].requests(send)).entries()) {
      await server.readProbe();
      const { status, text } = await send(request);
      const { longestTurnMs } = await server.readProbe();
      const said = status === 200 ? "" : JSON.parse(text).error.message.slice(0, 110);
      console.log(`${name} ${at} ${request.path}: longest turn ${longestTurnMs.toFixed(0)} ms, ${status} ${said}`);
    }
  }
}

const server = await startDemo(["quiet", "loud"]);
try {
  await Promise.race([flags.each ? timeEach(server) : compare(server), server.died]);
} finally {
  await server.close();
}
