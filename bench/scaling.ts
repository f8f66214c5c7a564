/**
 * Whether time and memory grow faster than the job. Ten jobs of the usual size are set against one that is ten times
 * as large, so 10 is linear and 100 quadratic. Time is this process's CPU time, client and threads included. Memory is
 * all that the main thread allocates, which bounds what it holds. An argument narrows it to the rows whose names match.
 */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { GCProfiler, getHeapStatistics } from "node:v8";
import { pino } from "pino";
import { readUsageFile } from "../src/audit/reconcile/statement.ts";
import { harmonyGrammar } from "../src/grammar/harmony-grammar.ts";
import { translateGrammar } from "../src/grammar/translator/translate.ts";
import { NO_CONVERSATION } from "../src/model/conversation.ts";
import { harmonyEncoding } from "../src/model/formats/harmony/harmony-format.ts";
import { TemplateFormat } from "../src/model/formats/template/template-format.ts";
import { TemplateReader } from "../src/model/formats/template/template-reader.ts";
import { startTokenizer } from "../src/model/tokenizer/tokenizer.ts";
import { deferred, scriptedEngine, scriptedTool } from "../test/support/scripted-engine.ts";
import { serveEngine } from "../test/support/server.ts";

const tokenizer = await startTokenizer();
const { controlIds } = harmonyEncoding(tokenizer);
const { channel, message, call, return: stop } = controlIds;
const PROSE = "The harbour froze early that year, so the ferries stayed in. ";
const answerOf = (text) => tokenizer.encode([channel, "final", message, text, stop]);
const ANSWER = await answerOf("Yes.");
const CALL = await tokenizer.encode([channel, "analysis to=python", message, "1 + 1", call]);

let nextRound = () => ({ output: ANSWER });
const engine = scriptedEngine(() => nextRound(), { contextTokens: 2 ** 21, idsOf: () => [] });
const dataDir = mkdtempSync(join(tmpdir(), "runtime-bench-"));
const { server } = await serveEngine({
  ...{ engine, tokenizer, dataDir, python: scriptedTool("2"), log: pino({ level: "silent" }) },
  ...{ bodyMb: 16, limits: { rounds: 1000, toolCalls: 1000 } },
});

async function post(api, body) {
  const json = typeof body === "string" ? body : JSON.stringify(body);
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${server.url}/v1/${api}`, { method: "POST", headers, body: json });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
}
const ask = (body) => post("responses", { input: "Hi", ...body });
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const turns = (count) => times(count, (at) => ({ role: at % 2 ? "user" : "assistant", content: `${at}. ${PROSE}` }));
const objectOf = (entries) => ({ type: "object", properties: Object.fromEntries(entries) });
const fields = (count) => times(count, (at) => [`field${at}`, { type: "string", description: PROSE }]);
const tool = (at, parameters = objectOf(fields(2))) => ({ type: "function", name: `tool${at}`, parameters });
const nested = (depth, wrap, leaf) => times(depth, () => 0).reduce(wrap, leaf);
/** Written as text, since the client's `JSON.stringify` looks through all outer lists for a cycle at each inner one. */
const lists = (count, depth) =>
  post("responses", `{"input":"Hi","more":[${times(count, () => `${"[".repeat(depth)}1${"]".repeat(depth)}`)}]}`);
const translate = (schema) =>
  translateGrammar(harmonyGrammar({ answer: { kind: "json", schema, param: "" }, calls: [] }, controlIds));

async function together(count) {
  const all = deferred();
  let started = 0;
  nextRound = () => {
    if (++started === count) all.resolve();
    return { output: ANSWER, gate: all.promise };
  };
  await Promise.all(times(count, () => ask({ stream: true })));
}

const chatTemplate = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|start|>";
const template = new TemplateFormat({ chatTemplate, templateTokens: {}, endIds: [stop] }, tokenizer);

function readTagged(words) {
  const bytes = words.map((word) => Buffer.from(word));
  const reader = new TemplateReader({ bytesOf: (id) => bytes[id] }, [], { ...NO_CONVERSATION, builtins: ["python"] });
  for (const id of words.keys()) reader.push(id);
}

/** The usual size, and the job. */
const DIMENSIONS = {
  "Body: kB of text": [100, (size) => ask({ input: PROSE.repeat((1000 * size) / PROSE.length) })],
  "JSON depth, in 1,000 values": [50, (size) => lists(1000, size)],
  "JSON values, 50 deep": [1000, (size) => lists(size, 50)],
  "Schema depth, in 30 tools": [
    3,
    (size) =>
      ask({
        tools: times(30, (at) =>
          tool(
            at,
            nested(size, (it) => objectOf([["a", it], ...fields(1)]), {}),
          ),
        ),
      }),
  ],
  Tools: [128, (size) => ask({ tools: times(size, tool) })],
  "Tools, each in a namespace": [
    128,
    (size) => ask({ tools: times(size, (at) => ({ type: "namespace", name: `n${at}`, tools: [tool(at)] })) }),
  ],
  "Items: Responses": [500, (size) => ask({ input: turns(size) })],
  "Items: Chat Completions": [500, (size) => post("chat/completions", { messages: turns(size) })],
  "Items: Messages": [500, (size) => post("messages", { messages: turns(size), max_tokens: 9 })],
  "Items: a chat template": [
    500,
    (size) => template.begin({ ...NO_CONVERSATION, turns: times(size, () => ({ kind: "user", text: PROSE })) }),
  ],
  Rounds: [
    10,
    (size) => {
      let round = 0;
      nextRound = () => ({ output: ++round < size ? CALL : ANSWER });
      return ask({ tools: [{ type: "code_interpreter" }] });
    },
  ],
  "Runs in progress, a connection each": [20, together],
  "Streamed words": [
    1000,
    async (size) => {
      const output = await answerOf(" word".repeat(size));
      nextRound = () => ({ output });
      await ask({ stream: true });
    },
  ],
  "Grammar: properties": [100, (size) => translate(objectOf(fields(size)))],
  "Grammar: values of an enum": [500, (size) => translate({ enum: times(size, (at) => `port-${at * 37}`) })],
  "Template output: blank lines": [10_000, (size) => readTagged(["Hi", ...times(size, () => "\n"), "."])],
  "Template output: tags in a string": [
    2000,
    (size) => readTagged(["<tool_call>", '"', ...times(size, () => "</tool_call>")]),
  ],
  "Rows of a usage file": [
    1000,
    (size) => {
      const rows = times(size, (at) => `r${at},${new Date(2e12 + at * 1e4).toISOString()},${at},0.25\n`);
      writeFileSync(join(dataDir, "usage.csv"), `id,time,input,cost\n${rows.join("")}`);
      return readUsageFile(join(dataDir, "usage.csv"), { zone: "UTC" });
    },
  ],
};

async function costOf(job, size, repeats) {
  const profiler = new GCProfiler();
  profiler.start();
  const [cpu, heap] = [process.cpuUsage(), getHeapStatistics().used_heap_size];
  for (let done = 0; done < repeats; done += 1) await job(size);
  const [{ user, system }, grown] = [process.cpuUsage(cpu), getHeapStatistics().used_heap_size - heap];
  const freed = profiler
    .stop()
    .statistics.map(
      ({ beforeGC, afterGC }) => beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize,
    );
  engine.generations.length = 0;
  return { ms: (user + system) / 1000 / repeats, mb: freed.reduce((sum, it) => sum + it, grown) / 1e6 / repeats };
}

/** One collection more or less moves a single trial by half. */
const TRIALS = 5;
const table = {};
const wanted = new RegExp(process.argv[2] ?? "", "i");
for (const [name, [size, job]] of Object.entries(DIMENSIONS).filter(([name]) => wanted.test(name))) {
  nextRound = () => ({ output: ANSWER });
  await costOf(job, size, 3);
  const trials = [];
  while (trials.length < TRIALS) {
    const [usual, tenfold] = [await costOf(job, size, 10), await costOf(job, 10 * size, 1)];
    trials.push({ ms: usual.ms, "time ×": tenfold.ms / usual.ms, MB: usual.mb, "memory ×": tenfold.mb / usual.mb });
  }
  const median = (figure) => trials.map((it) => it[figure]).sort((a, b) => a - b)[TRIALS >> 1];
  table[name] = { size, ...Object.fromEntries(Object.keys(trials[0]).map((it) => [it, +median(it).toPrecision(2)])) };
}
console.table(table);
await server.close();
await tokenizer.close();
rmSync(dataDir, { recursive: true });
