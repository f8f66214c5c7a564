/** The rows of the table. Each runs its contest, and gives its `lines`, the `notes` below the table, and `theirs`. */
import { agentWorkload } from "./agent-workload.ts";
import { ourStepBytes, readRate, theirStepBytes, UNCACHED_BYTES } from "./bandwidth.ts";
import { contest } from "./contest.ts";
import { agreement, line, median, percent, whole } from "./figures.ts";
import { DECODE_STEPS, decodeLoad, PREFILL_TOKENS, prefillLoad } from "./loads.ts";
import { CANDIDATES, USUAL } from "./peer-settings.ts";

const STREAMS = 8;
/** Ratios to llama.cpp, by model and row. All but that of memory are least values. */
const TARGETS = {
  small: { prefill: 1, 128: 0.85, 2048: 1, streams: 1, agent: 1.3, memory: 1.3 },
  "gpt-oss": { prefill: 2, 128: 1.2, 2048: 1.3, streams: 1.3, agent: 2, memory: 1.05 },
};
/** llama.cpp rounds a sequence's room up to this, so both sides are given the same. */
const roomFor = (tokens) => 256 * Math.ceil(tokens / 256);

/** Our engine with drafting off, and llama.cpp once for each of the settings that may be its best. */
export function contestants(row, { model, device, threads, peer }, slots, tokens) {
  const common = { threads, slots, contextTokens: roomFor(tokens) };
  const stated = { headSize: model.config.head_dim };
  const peers = [...CANDIDATES[model.name][row], ...peer].map((changes) => [
    JSON.stringify(changes),
    { side: "theirs", settings: { ...common, modelPath: model.ggufPath, ...USUAL, ...changes } },
  ]);
  return {
    ours: { side: "ours", settings: { ...common, graphPath: model.graphPath, stated, device, drafting: false } },
    ...Object.fromEntries(peers),
  };
}

const DECODE = { unit: "tok/s", of: ({ runs }) => runs.map(({ decodeRate }) => decodeRate) };
const PREFILL = { unit: "tok/s", of: ({ runs }) => runs.map(({ seconds }) => PREFILL_TOKENS / seconds) };
const TIME = { unit: "s", of: ({ runs }) => runs.map(({ seconds }) => seconds) };
const MEMORY = { unit: "MB", of: ({ peakBytes }) => [peakBytes / 1e6] };

const lineOf = (label, { unit, of }, ours, theirs, target) =>
  line(label, { ours: of(ours), theirs: of(theirs), unit, ...target });

function draftsOf({ runs }) {
  const { proposed, accepted } = runs[0].drafts;
  if (proposed === 0) return "";
  return `, accepting ${whole(accepted)} of ${whole(proposed)} drafted tokens (${percent(accepted / proposed)})`;
}

/** Our line against the quickest of the peers. */
function againstBest(label, measure, { ours, ...peers }, atLeast) {
  const figure = (outcome) => median(measure.of(outcome));
  const ranked = Object.entries(peers).sort(([, a], [, b]) => (figure(a) - figure(b)) * (measure === TIME ? 1 : -1));
  const tried = ranked.map(
    ([changes, peer]) => `${figure(peer).toFixed(1)} ${measure.unit} with \`${changes}\`${draftsOf(peer)}`,
  );
  const [[, theirs]] = ranked;
  const lines = [lineOf(label, measure, ours, theirs, { atLeast })];
  return { theirs, lines, notes: [`${label}: llama.cpp made ${tried.join("; ")}.`] };
}

async function prefill(bench) {
  const outcomes = await contest(contestants("prefill", bench, 1, PREFILL_TOKENS + 1), prefillLoad, bench.repeats);
  return againstBest(`Prefill, ${PREFILL_TOKENS} tokens`, PREFILL, outcomes, TARGETS[bench.model.name].prefill);
}

const decodeAt = (contextTokens) => async (bench) => {
  const atLeast = TARGETS[bench.model.name][contextTokens];
  const sides = contestants("decode", bench, 1, contextTokens + DECODE_STEPS + 1);
  const outcomes = await contest(sides, (repeat) => decodeLoad(1, contextTokens, repeat), 3 * bench.repeats);
  const row = againstBest(`Decode at context ${whole(contextTokens)}`, DECODE, outcomes, atLeast);

  const midway = contextTokens + DECODE_STEPS / 2;
  const ourBytes = await ourStepBytes(bench.model, midway);
  const theirBytes = theirStepBytes(bench.model, midway, row.theirs.settings);
  const [uncached, cached] = [await readRate(UNCACHED_BYTES, bench.threads), await readRate(ourBytes, bench.threads)];
  const share = (bytes, outcome) =>
    `${percent((bytes * median(DECODE.of(outcome))) / uncached)} (${whole(bytes / 1e6)} MB a token)`;
  const gigabytes = (rate) => `${(rate / 1e9).toFixed(1)} GB/s`;
  row.lines.push(
    `| … share of memory's ${gigabytes(uncached)} | ${share(ourBytes, outcomes.ours)} | ${share(theirBytes, row.theirs)} | | |`,
  );
  row.notes.push(`A buffer of ${whole(ourBytes / 1e6)} MB, which the CPU may cache, reads at ${gigabytes(cached)}.`);
  return row;
};

async function streams(bench) {
  const sides = contestants("streams", bench, STREAMS, 128 + DECODE_STEPS + 1);
  const { alone, ...outcomes } = await contest(
    { ...sides, alone: { ...sides.ours, streams: 1 } },
    (repeat, contestant) => decodeLoad(contestant.streams ?? STREAMS, 128, repeat),
    bench.repeats,
  );
  const row = againstBest(`${STREAMS} streams at once`, DECODE, outcomes, TARGETS[bench.model.name].streams);
  row.lines.push(lineOf("… against our own single stream", DECODE, outcomes.ours, alone, { atLeast: 2 }));
  return row;
}

function workloadNote({ shared, conversations, outputTokens: { fresh, format, copied } }) {
  const inputTokens = conversations.flat().reduce((sum, { input }) => sum + input.length, 0);
  const total = fresh + format + copied;
  return (
    `The workload has ${whole(shared.length)} shared tokens, ${whole(inputTokens)} of questions and tool results, and ` +
    `${whole(total)} generated: ${percent(fresh / total)} fresh, ${percent(format / total)} headers and JSON keys, ` +
    `${percent(copied / total)} copied.`
  );
}

async function agent(bench) {
  const workload = agentWorkload();
  const lengthOf = (rounds) => rounds.reduce((sum, { input, output }) => sum + input.length + output.length, 0);
  const longest = workload.shared.length + Math.max(...workload.conversations.map(lengthOf));
  const { ours: plain, ...peers } = contestants("agent", bench, workload.conversations.length, longest);
  const ours = { ...plain, settings: { ...plain.settings, drafting: true } };
  const sides = bench.brief ? [["ours", ours], Object.entries(peers)[0]] : Object.entries({ ours, plain, ...peers });
  const loadOf = (repeat) => (repeat < 0 ? decodeLoad(1, 32, repeat) : workload);
  const { plain: undrafted, ...outcomes } = await contest(Object.fromEntries(sides), loadOf, bench.agentRepeats);

  const row = againstBest("Agent workload", TIME, outcomes, TARGETS[bench.model.name].agent);
  if (undrafted) row.lines.push(lineOf("… with our drafting off", TIME, undrafted, row.theirs));
  const label = `Peak memory in it, with ${ours.settings.slots} × ${whole(ours.settings.contextTokens)} tokens of cache`;
  row.lines.push(lineOf(label, MEMORY, outcomes.ours, row.theirs, { atMost: TARGETS[bench.model.name].memory }));
  row.notes.push(
    `We made ${median(TIME.of(outcomes.ours)).toFixed(1)} s${draftsOf(outcomes.ours)}.`,
    workloadNote(workload),
    `The two sides' own choices of token agreed at ${agreement(outcomes.ours, row.theirs)} of those positions.`,
  );
  return row;
}

export const ROWS = { prefill, "decode-128": decodeAt(128), "decode-2048": decodeAt(2048), streams, agent };
