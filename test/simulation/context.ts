/** Runs that truncate or compact their history: what their clients ask, and what must hold of their prompts. */
import assert from "node:assert/strict";

const WAYS = { responses: ["truncation", "compaction", "compaction"], messages: ["compaction"] };

/** `earlier` is how many exchanges follow its task, which may be more than the context holds. */
export function chooseContext({ pick, happens }, api, name) {
  if (WAYS[api] === undefined || !happens(0.5)) return undefined;
  const way = api === "responses" && happens(0.1) ? "compact route" : pick(WAYS[api]);
  return { way, task: `Do the task of ${name}`, earlier: pick([0, 0, 2, 12]), threshold: pick([undefined, 90]) };
}

/** The fields that replace a plain request's. The client's name is in the instructions, so every prompt has it. */
export function contextFields({ api, name, context }) {
  const { way, task, earlier, threshold } = context;
  const exchanges = Array.from({ length: earlier }, (_, at) => [
    { role: "assistant", content: `Part ${at}\n`.repeat(12) },
    { role: "user", content: "Go on.\n" },
  ]);
  const turns = [{ role: "user", content: task }, ...exchanges.flat()];
  if (api === "messages")
    return { system: name, messages: turns, context_management: { edits: [{ type: "compact_20260112" }] } };
  const fields = { instructions: name, input: turns };
  if (way === "truncation") return { ...fields, truncation: "auto" };
  if (way === "compact route") return fields;
  return { ...fields, context_management: [{ type: "compaction", compact_threshold: threshold }] };
}

/** Each summary begins with a line of its own, by which later prompts are known to have it. */
export const summaryMark = (number) => `Summary ${number}:`;

export const asksForSummary = (text) => /Summarise the conversation so far[^\n]*$/.test(text);

/** For the round at `index`, whose entry has the right counts. */
export function checkContext({ context, rounds }, entries, index) {
  const [{ text, isSummary }, { kind, prompt_change: change }] = [rounds[index], entries[index]];
  const before = rounds[index - 1];
  assert.equal(kind, isSummary ? "compaction" : "generation", "a round is entered as the wrong kind");
  if (context === undefined) return assert.equal(change, null, "a history is changed unasked");
  assert.ok(isSummary || text.includes(context.task), "a prompt has lost its task");
  if (change !== null) assert.equal(entries[index].tool_output_tokens, 0, "wrong tool output");
  if (before === undefined) return;

  const isSummarised = before.isSummary && before.script.hasMark;
  if (isSummarised) assert.ok(text.includes(summaryMark(index)), "a summary is missing from the prompt after it");
  if (isSummary || isSummarised) assert.equal(change, "compacted", "a compaction is not marked");
  else if (!before.isSummary) assert.notEqual(change, "compacted", "a compaction is marked that has no summary");
}
