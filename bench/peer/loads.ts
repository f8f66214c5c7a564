/** What each row has the engines play. Repeat -1 is the warm-up. */
import { seededRandom } from "../../src/engine/onnx/sampling/sampler.ts";

export const PREFILL_TOKENS = 512;
export const DECODE_STEPS = 31;
/** Ids that every model has, past those of the agent workload, so that no warm-up leaves it a prefix. */
const IDS = { first: 4000, count: 4000 };

function randomIds(count, seed) {
  const random = seededRandom(seed);
  return Array.from({ length: count }, () => IDS.first + Math.floor(random() * IDS.count));
}

/** Each repeat starts with another id, so that nothing is cached. */
export const prefillLoad = (repeat) => ({
  conversations: [[{ input: [IDS.first + repeat, ...randomIds(PREFILL_TOKENS - 1, 0)], output: randomIds(1, 1) }]],
});

/** The prompts stay the same, so that they are computed once. Only the steps after them are timed. */
export const decodeLoad = (streams, contextTokens, repeat) => ({
  conversations: Array.from({ length: streams }, (_, stream) => [
    { input: randomIds(contextTokens, stream), output: randomIds(DECODE_STEPS + 1, 100 * (repeat + 2) + stream) },
  ]),
});

/** A prefill and then its decoding steps, for a model too large to spend a prompt on each. */
export const replyLoad = (repeat, steps) => ({
  conversations: [[{ ...prefillLoad(repeat).conversations[0][0], output: randomIds(steps + 1, repeat + 2) }]],
});
