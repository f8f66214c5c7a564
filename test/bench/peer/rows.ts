/** The rows of the table. Each runs its contest, and gives its `lines` and the `notes` that go below the table. */
import { agentWorkload } from "./agent-workload.ts";
import { ourStepBytes, readRate, theirStepBytes, UNCACHED_BYTES } from "./bandwidth.ts";
import { contest } from "./contest.ts";
import { agreement, line, median, percent, whole } from "./figures.ts";
import { DECODE_STEPS, decodeLoad, PREFILL_TOKENS, prefillLoad } from "./loads.ts";
import { LOOKUP, peerSettings } from "./peer-settings.ts";

const STREAMS = 8;
/** llama.cpp rounds a sequence's room up to this, so both sides are given the same. */
const roomFor = (tokens) => 256 * Math.ceil(tokens / 256);

/** Our engine, llama.cpp at its best, and llama.cpp with each set of changes that the command line asks for. */
function contestants(row, { model, device, threads, peerTrials }, slots, tokens) {
  const common = { threads, slots, contextTokens: roomFor(tokens) };
  const stated = { headSize: model.config.head_dim };
  const peer = (changes) => ({
    side: "theirs",
    settings: { ...common, modelPath: model.ggufPath, ...peerSettings(model.name, row), ...changes },
  });
  return {
    ours: { side: "ours", settings: { ...common, graphPath: model.graphPath, stated, device, drafting: false } },
    theirs: peer({}),
    ...Object.fromEntries(peerTrials.map((changes) => [JSON.stringify(changes), peer(changes)])),
  };
}

const changed = (contestant, changes) => ({ ...contestant, settings: { ...contestant.settings, ...changes } });
const decodeRates = ({ runs }) => runs.map(({ decodeRate }) => decodeRate);
const seconds = ({ runs }) => runs.map((run) => run.seconds);

/** The row's own line, and one for each trial of other settings. */
function linesOf(label, { ours, theirs, ...trials }, valuesOf, unit, target) {
  const against = (other) => ({ ours: valuesOf(ours), theirs: valuesOf(other), unit });
  return [
    line(label, { ...against(theirs), ...target }),
    ...Object.entries(trials).map(([changes, outcome]) => line(`… llama.cpp with ${changes}`, against(outcome))),
  ];
}

async function prefill(bench) {
  const outcomes = await contest(contestants("prefill", bench, 1, PREFILL_TOKENS + 1), prefillLoad, bench.repeats);
  const rates = (outcome) => seconds(outcome).map((time) => PREFILL_TOKENS / time);
  return { outcomes, lines: linesOf(`Prefill, ${PREFILL_TOKENS} tokens`, outcomes, rates, "tok/s", { atLeast: 1 }) };
}

const decodeAt = (contextTokens, atLeast) => async (bench) => {
  const label = `Decode at context ${whole(contextTokens)}`;
  const sides = contestants(`decode-${contextTokens}`, bench, 1, contextTokens + DECODE_STEPS + 1);
  const outcomes = await contest(sides, (repeat) => decodeLoad(1, contextTokens, repeat), 3 * bench.repeats);
  const uncached = await readRate(UNCACHED_BYTES, bench.threads);
  const midway = contextTokens + DECODE_STEPS / 2;
  const share = (bytes, outcome) =>
    `${whole(bytes / 1e6)} MB a token, or ${percent((bytes * median(decodeRates(outcome))) / uncached)}`;
  const ourBytes = await ourStepBytes(bench.model, midway);
  const gigabytes = (rate) => `${(rate / 1e9).toFixed(1)} GB/s`;
  const note =
    `${label}: we read ${share(ourBytes, outcomes.ours)} of the memory's ${gigabytes(uncached)}; ` +
    `llama.cpp ${share(theirStepBytes(bench.model, midway, sides.theirs.settings), outcomes.theirs)}. ` +
    `A buffer of our step's size, which the CPU may cache, reads at ${gigabytes(await readRate(ourBytes, bench.threads))}.`;
  return { outcomes, lines: linesOf(label, outcomes, decodeRates, "tok/s", { atLeast }), notes: [note] };
};

async function streams(bench) {
  const sides = contestants("streams", bench, STREAMS, 128 + DECODE_STEPS + 1);
  const { alone, ...outcomes } = await contest(
    { ...sides, alone: { ...sides.ours, streams: 1 } },
    (repeat, contestant) => decodeLoad(contestant.streams ?? STREAMS, 128, repeat),
    bench.repeats,
  );
  const gain = { ours: decodeRates(outcomes.ours), theirs: decodeRates(alone), unit: "tok/s", atLeast: 2 };
  const lines = linesOf(`${STREAMS} streams at once`, outcomes, decodeRates, "tok/s", { atLeast: 1 });
  return { outcomes, lines: [...lines, line("… against our own single stream", gain)] };
}

function workloadNote({ shared, conversations, outputTokens: { fresh, format, copied } }) {
  const inputTokens = conversations.flat().reduce((sum, { input }) => sum + input.length, 0);
  const total = fresh + format + copied;
  return (
    `Agent workload: ${whole(shared.length)} shared tokens, ${whole(inputTokens)} of questions and tool results, and ` +
    `${whole(total)} generated: ${percent(fresh / total)} fresh, ${percent(format / total)} headers and JSON keys, ` +
    `${percent(copied / total)} copied.`
  );
}

function draftsNote(who, outcome) {
  const { proposed, accepted } = outcome.runs[0].drafts;
  const share = proposed === 0 ? "" : ` (${percent(accepted / proposed)})`;
  return `${who} drafted ${whole(proposed)} tokens and kept ${whole(accepted)}${share}, in ${median(seconds(outcome)).toFixed(1)} s.`;
}

async function agent(bench) {
  const workload = agentWorkload();
  const lengthOf = (rounds) => rounds.reduce((sum, { input, output }) => sum + input.length + output.length, 0);
  const longest = workload.shared.length + Math.max(...workload.conversations.map(lengthOf));
  const { ours, theirs, ...trials } = contestants("agent", bench, workload.conversations.length, longest);
  const others = { undrafted: ours, lookup: changed(theirs, { lookup: LOOKUP }) };
  const sides = { ours: changed(ours, { drafting: true }), theirs, ...(bench.isBrief ? {} : others), ...trials };
  const loadOf = (repeat) => (repeat < 0 ? decodeLoad(1, 32, repeat) : workload);
  const { undrafted, lookup, ...outcomes } = await contest(sides, loadOf, bench.agentRepeats);

  const notes = [workloadNote(workload), draftsNote("We", outcomes.ours)];
  if (lookup) {
    notes.push(`${draftsNote("llama.cpp", lookup)} Without, it took ${median(seconds(outcomes.theirs)).toFixed(1)} s.`);
    if (median(seconds(lookup)) < median(seconds(outcomes.theirs))) outcomes.theirs = lookup;
  }
  const lines = linesOf("Agent workload", outcomes, seconds, "s", { atLeast: 1.3 });
  if (undrafted)
    lines.push(...linesOf("… with our drafting off", { ours: undrafted, theirs: outcomes.theirs }, seconds, "s"));
  const label = `Peak memory in it, ${ours.settings.slots} × ${whole(ours.settings.contextTokens)} tokens of cache`;
  lines.push(...linesOf(label, outcomes, ({ peakBytes }) => [peakBytes / 1e6], "MB", { atMost: 1.3 }));
  notes.push(
    `The two sides' own choices of token agreed at ${agreement(outcomes.ours, outcomes.theirs)} of its positions.`,
  );
  return { outcomes, lines, notes };
}

export const ROWS = { prefill, "decode-128": decodeAt(128, 0.85), "decode-2048": decodeAt(2048, 1), streams, agent };
