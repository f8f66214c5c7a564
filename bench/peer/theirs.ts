/**
 * llama.cpp, batched as its own server does it: a token for every decoding sequence, and prompts in the room that is left.
 * node-llama-cpp's own loop is not used: it cannot be dictated to while it drafts, and is slower than the library under it.
 */
import { InputLookupTokenPredictor } from "node-llama-cpp";
import { openLlama } from "./llama-context.ts";
import { serveEngine } from "./play.ts";

function sharedLength(cached, prompt) {
  const differsAt = prompt.findIndex((id, at) => id !== cached[at]);
  return differsAt === -1 ? prompt.length - 1 : differsAt;
}

serveEngine(async ({ lookup, ...settings }) => {
  const llama = await openLlama(settings);
  /** `tokens` is the prompt and the output so far, and the cache holds the first `computed` of them. */
  const sequences = Array.from({ length: settings.slots }, (_, id) => ({ id, tokens: [], computed: 0 }));

  function plan() {
    const active = sequences.filter(({ job }) => job !== undefined);
    const owed = (sequence) => sequence.tokens.length - sequence.computed;
    let room = settings.batchSize;
    const slices = [];
    for (const sequence of active.toSorted((a, b) => Number(owed(a) > 1) - Number(owed(b) > 1))) {
      const { id, tokens, computed, job } = sequence;
      const ids = tokens.slice(computed, computed + room);
      if (ids.length === 0) break;
      const mostDrafts = Math.min(job.outputTokens - job.output.length - 1, room - 1);
      const draft = job.output.length > 0 ? (job.drafter?.predictTokens().slice(0, mostDrafts) ?? []) : [];
      const rows = ids.length === owed(sequence) ? 1 + draft.length : 0;
      slices.push({ id, position: computed, ids: [...ids, ...draft], rows, draft });
      room -= ids.length + draft.length;
    }
    // llama.cpp computes sequences together only while their ids ascend.
    return slices.sort((a, b) => a.id - b.id);
  }

  /** Samples a row only if the drafts before it were right. */
  function settle({ id, ids, draft }, rows) {
    const sequence = sequences[id];
    const { job } = sequence;
    sequence.computed += ids.length - draft.length;
    job.drafts.proposed += draft.length;
    for (const [at, row] of rows.entries()) {
      const token = job.dictate(llama.sample(row));
      sequence.tokens.push(token);
      job.output.push(token);
      job.drafter?.pushTokens([token]);
      if (token !== draft[at]) break;
      job.drafts.accepted += 1;
      sequence.computed += 1;
    }
    if (draft.length > 0) llama.truncate(id, sequence.computed);
    if (job.output.length < job.outputTokens) return;
    sequence.job = undefined;
    job.onDone(job.output, job.drafts);
  }

  return {
    facts: llama.facts,
    share(prefix) {
      for (const { id } of sequences) llama.truncate(id, 0);
      for (let position = 0; position < prefix.length; position += settings.batchSize)
        llama.decode([{ id: 0, position, ids: prefix.slice(position, position + settings.batchSize), rows: 0 }]);
      llama.copyFirstToOthers();
      for (const sequence of sequences) Object.assign(sequence, { tokens: prefix, computed: prefix.length });
    },
    submit(job) {
      const sequence = sequences[job.stream];
      sequence.computed = Math.min(sequence.computed, sharedLength(sequence.tokens, job.prompt));
      sequence.tokens = [...job.prompt];
      llama.truncate(sequence.id, sequence.computed);
      const drafter = lookup && new InputLookupTokenPredictor(lookup);
      drafter?.reset({ stateTokens: job.prompt });
      drafter?.updateInputTokens(job.prompt);
      sequence.job = { ...job, drafter, output: [], drafts: { proposed: 0, accepted: 0 } };
    },
    step() {
      const slices = plan();
      const rows = llama.decode(slices);
      for (const [at, slice] of slices.entries()) settle(slice, rows[at]);
    },
  };
});
