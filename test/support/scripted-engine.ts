import { once } from "node:events";

export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve) => {
    handle.resolve = resolve;
  });
  return handle;
}

const has = (mask, id) => ((mask[id >> 5] ?? 0) >>> (id & 31)) & 1;

/**
 * A model with a mind of its own: it writes `wanted` for as long as the guide lets it. From the first token that is
 * refused, it takes the first of its `fallback` tokens that is allowed, or else the allowed token with the lowest id.
 */
async function* guided(guide, wanted, fallback, { stopIds, maxTokens }) {
  let [id, isFree] = [undefined, true];
  for (let at = 0; at < maxTokens && !stopIds.includes(id); at += 1) {
    const mask = await guide.allowedAfter(id);
    isFree &&= at < wanted.length && has(mask, wanted[at]);
    id = isFree ? wanted[at] : fallback.find((candidate) => has(mask, candidate));
    for (let lowest = 0; id === undefined && lowest < 32 * mask.length; lowest += 1) if (has(mask, lowest)) id = lowest;
    yield [id];
  }
}

function* chunked(ids, chunks) {
  for (let chunk = 0, at = 0; at < ids.length; at += chunks[chunk++] ?? 1)
    yield ids.slice(at, at + (chunks[chunk] ?? 1));
}

/**
 * Plays one script entry a round, from the start again for each run; or asks `script(generation)` for it. An entry is
 * its output, or `{ output, cached, chunks, fallback, gate, after }`. The last token waits for `gate`, and `after` is
 * "stall" or "throw". With `queued: true` the prompt is never admitted; with a promise, once that resolves.
 * `cachedLater` is reported after the last token.
 */
export function scriptedEngine(script, { contextTokens = 4096, idsOf }) {
  const roundsOf = new WeakMap();
  const stalled = deferred();
  const engine = { contextTokens, generations: [], generated: 0, stalled: stalled.promise, close: async () => {} };
  engine.generate = async function* (generation, signal) {
    const round = roundsOf.get(signal) ?? 0;
    roundsOf.set(signal, round + 1);
    engine.generations.push(generation);
    const entry = typeof script === "function" ? script(generation) : script[Math.min(round, script.length - 1)];
    const {
      output = "",
      cached = 0,
      cachedLater,
      chunks = [],
      fallback = [],
      gate,
      after,
      queued,
    } = typeof entry === "string" ? { output: entry } : entry;
    if (queued !== true) {
      await queued;
      yield { type: "admitted", cachedTokens: cached };
    }

    const wanted = (Array.isArray(output) ? output : idsOf(output)).slice(0, generation.maxTokens);
    const { guide, topLogprobs } = generation;
    let at = 0;
    for await (const ids of guide
      ? guided(guide, wanted, fallback.flatMap(idsOf), generation)
      : chunked(wanted, chunks)) {
      if (gate && at + ids.length === wanted.length) {
        stalled.resolve();
        if (!signal.aborted) await Promise.race([gate, once(signal, "abort")]);
        if (signal.aborted) return;
      }
      // The nth token's log probability is -n, and its one rival is the token "!".
      const scoreOf = (id, index) => ({
        logprob: -(at + index + 1),
        top: [
          { id, logprob: -(at + index + 1) },
          { id: 0, logprob: -Infinity },
        ].slice(0, topLogprobs),
      });
      engine.generated += ids.length;
      yield { type: "tokens", ids, scores: topLogprobs === undefined ? undefined : ids.map(scoreOf) };
      at += ids.length;
    }
    if (cachedLater !== undefined) yield { type: "cached", cachedTokens: cachedLater };
    if (after === "throw") throw new Error("the device fell over");
    if (after !== "stall" && queued !== true) return;
    stalled.resolve();
    if (!signal.aborted) await once(signal, "abort");
  };
  return engine;
}

/** Answers every call with `result`; with "stall" it waits to be cancelled, and with "throw" it breaks. */
export function scriptedTool(result) {
  const stalled = deferred();
  const tool = { calls: [], openSessions: 0, stalled: stalled.promise, close: async () => {} };
  const call = async ({ input }, signal) => {
    tool.calls.push(input);
    if (result === "throw") throw new Error("the sandbox fell over");
    if (result !== "stall") return { output: result, failed: false };
    stalled.resolve();
    await once(signal, "abort");
    throw signal.reason;
  };
  tool.open = () => {
    tool.openSessions += 1;
    return { call, close: async () => tool.openSessions-- };
  };
  return tool;
}
