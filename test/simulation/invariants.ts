/** The ledger and the replies, held against what the simulated engine saw. Nothing here uses the product's arithmetic. */
import assert from "node:assert/strict";
import { countGranted, findBudgetEnd } from "./budget.ts";
import { checkContext } from "./context.ts";
import { countsInLedger } from "./wire.ts";

/** Two ticks of the meter, and the slowest disk. A crash loses no token that is older. */
const NOTED_WITHIN_MS = 1200;
/** The longest that a command takes to the engine's thread. */
const STOPS_WITHIN_MS = 5;
const TOO_OLD = "a crash loses tokens that were sampled long before the end";

/** The least that a round must be billed if its process dies then. A run advances as it is read, so a slow reader's lags. */
function dueInCrash({ isSlow, life }, round, crashMs) {
  const { script, sampledAtMs } = round;
  if (script.isDamaged || isSlow || life.diskFailing > 0) return 0;
  const dueMs = crashMs - NOTED_WITHIN_MS;
  return Math.min(sampledAtMs.filter((atMs) => atMs < dueMs).length, script.billedAtMost, countGranted(round, dueMs));
}

/** Crashes are few, and rarely meet a long round. This asks what one would lose now. */
export function checkNotes({ clock, expect }, disk, clients) {
  for (const { run_id, round, content } of disk.all("select run_id, round, content from open_rounds")) {
    const client = clients.find(({ runId }) => runId === run_id);
    const admitted = client?.rounds[round - 1];
    if (admitted) expect(JSON.parse(content).output_tokens >= dueInCrash(client, admitted, clock.nowMs), TOO_OLD);
  }
}

function checkOutput(round, entry, client, isLost) {
  const { script, output } = round;
  const billed = entry.output_tokens;
  const due = Math.min(
    output.length,
    script.billedAtMost ?? Infinity,
    findBudgetEnd(round, entry, client.hasSpentBudget),
  );
  // Damage can end a round before the engine does, at a place that only the parser knows. Never so one that was cut off.
  const hasEnded = entry.outcome === "completed" || entry.tool !== null;
  const mayEndSooner = script.isDamaged && hasEnded && billed > 0;
  if (isLost || mayEndSooner) assert.ok(billed <= due, `${billed} tokens are billed, and ${due} were produced`);
  else assert.equal(billed, due, `${billed} tokens are billed, and ${due} were produced`);
  if (isLost) assert.ok(billed >= dueInCrash(client, round, client.life.endedMs), TOO_OLD);
  // A raw prompt opens no message, so its output has no channels to go by.
  if (script.isDamaged || client.api === "completions") return;
  assert.equal(entry.reasoning_tokens, script.isReasoning.slice(0, billed).filter(Boolean).length, "wrong reasoning");
}

function checkRound(client, entries, index, isLost) {
  const [round, entry] = [client.rounds[index], entries[index]];
  const isRepeat = entry.choice > 0 && entries[index - 1]?.choice < entry.choice;
  const [input, cached] = isRepeat ? [0, 0] : [round.prompt.length, round.cached];
  const billedCached = index === 0 || client.life.cacheRule === "all-rounds" ? cached : 0;
  assert.deepEqual(
    [entry.round, entry.model, entry.key, entry.input_tokens, entry.cached_tokens, entry.billed_cached_tokens],
    [index + 1, client.model, client.key, input, cached, billedCached],
    "wrong number, model, key, input or cached tokens",
  );
  checkOutput(round, entry, client, isLost);
  const cost = (input - billedCached) * 75_000 + billedCached * 37_500 + entry.output_tokens * 300_000;
  assert.equal(entry.cost_pico_usd, String(cost), "wrong cost");

  checkContext(client, entries, index);
  if (index === 0 || isRepeat || entry.prompt_change !== null) return;
  const before = client.rounds[index - 1];
  const kept = [...before.prompt, ...before.output.slice(0, entries[index - 1].output_tokens)];
  assert.deepEqual(round.prompt.slice(0, kept.length), kept, "a prompt does not go on from the round before");
  assert.equal(entry.tool_output_tokens, round.prompt.length - kept.length, "wrong tool output");
}

export const FORCING_CAUSES = [
  ...["max_tool_calls", "max_rounds", "context_full", "reasoning_budget"],
  ...["repeated_mistake", "repeated_call", "repeated_reasoning"],
];

/** For a client that was told how its one answer ended. */
function checkEnding({ reply, rounds, habit, context }, entries) {
  assert.ok(!["max_rounds", "max_tool_calls"].includes(reply.incompleteBecause), "a limit left a run with no answer");
  const isOutOfContext = context !== undefined && reply.incompleteBecause === "context_length_exceeded";
  assert.ok(!isOutOfContext, "a run that may make room ran out of context");
  const cause = entries.at(-1)?.repairs.find((repair) => FORCING_CAUSES.includes(repair));
  assert.equal(reply.answerForced, cause, "the reply and the ledger give different causes for a forced answer");
  const isCircling = ["mistake", "loop"].includes(habit) && !rounds.some(({ script }) => script.isDamaged);
  const { length } = rounds.filter(({ isSummary }) => !isSummary);
  assert.ok(!isCircling || length <= 8, `a model went in circles for ${length} rounds`);
}

/** Gives whether the end of the run was lost with its process. */
export function checkRun(client, entries) {
  const { life, reply, rounds } = client;
  const isLost = entries.at(-1)?.outcome === "interrupted";
  if (isLost) {
    assert.ok(life.mayLose, "a round is interrupted, though its process could have entered it");
    assert.ok(reply.counts === undefined || reply.error, "a client was told of a success that the ledger lacks");
  }
  // A process may die before it has noted that a round was admitted, or before it was.
  const counted = isLost && entries.at(-1).context_tokens === 0 ? entries.slice(0, -1) : entries;
  const unnoted = rounds.length - counted.length;
  assert.ok(
    unnoted === 0 || (unnoted === 1 && counted !== entries),
    `the engine admitted ${rounds.length} rounds, and the ledger has ${counted.length}`,
  );
  for (const index of counted.keys()) checkRound(client, counted, index, isLost && index === entries.length - 1);

  if (client.hasLeft && !client.isBackground) {
    const lastMs = rounds.flatMap(({ sampledAtMs }) => sampledAtMs).at(-1) ?? 0;
    assert.ok(lastMs <= client.leftAtMs + STOPS_WITHIN_MS, "the engine went on after its client had left");
  }
  if (life.ending === "idle") assert.ok(!client.memoryHolds, "a closed connection still holds memory");

  const billed = countsInLedger(entries);
  if (client.refusal) assert.equal(billed.input + billed.output, 0, "a refused request is billed");
  // Messages has no place for usage in a run that failed before the engine admitted it.
  else if (client.isOver && !client.hasLeft)
    assert.ok(reply.counts ?? (reply.error && rounds.length === 0), "a client that stayed was told no usage");
  if (reply.counts && !isLost) assert.deepEqual(reply.counts, billed, "the reply and the ledger differ");
  if (reply.counts && !reply.error && client.choices === undefined) checkEnding(client, entries);
  if (life.diskFailing === 0) {
    const seen = client.progress.findLast(({ atMs }) => atMs < life.endedMs - NOTED_WITHIN_MS)?.output ?? 0;
    assert.ok(billed.output >= seen, `${seen} tokens were sent long before the end, and ${billed.output} are billed`);
  }
  return isLost;
}
