import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { mersenne } from "pure-rand/generator/mersenne";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import type { Sampling, TokenScore } from "../../engine.ts";
import { Candidates, NEGLIGIBLE_GAP } from "./candidates.ts";
import { argmax, type Logits, logitReader } from "./logits.ts";
import { BLOCK, RowScanner } from "./row-scanner.ts";

/** A temperature too small for float32 to divide by means greedy decoding. */
const GREEDY_BELOW: number = 1e-10;

export function seededRandom(seed: number | undefined): () => number {
  if (seed === undefined) return Math.random;
  const generator = mersenne(seed ^ Math.floor(seed / 2 ** 32));
  return () => uniformFloat64(generator);
}

/** Logits as gaps: distances below the best, in nats after temperature. A token's weight is exp(-gap). */
interface Gaps {
  readonly vocabulary: number;
  /** The smallest gap in each block of ids. */
  readonly ofBlocks: Float64Array;
  /** Not a number past the vocabulary's end, and so fails every comparison. */
  of(id: number): number;
}

/** Applies temperature, then top-k, then top-p. Each block's maximum tells which logits need a second look. */
export class Sampler {
  readonly #candidates: Candidates = new Candidates();
  /** By the row's element type. An adjusted row is float32 whatever the graph gives. */
  readonly #scanners: Map<number, RowScanner> = new Map();
  readonly #blockGaps: Float64Array;

  constructor(vocabulary: number, element: number) {
    this.#scanners.set(element, new RowScanner(vocabulary, element));
    this.#blockGaps = new Float64Array(Math.ceil(vocabulary / BLOCK));
  }

  pick(logits: Logits, { temperature, topK, topP }: Sampling, random: () => number): number {
    const scanner = this.#scannerFor(logits);
    const maxima = scanner.scan(logits);
    const bestBlock = argmax(maxima);
    const [bestLogit, logitAt, ofBlocks] = [maxima[bestBlock] as number, logitReader(logits), this.#blockGaps];
    if (temperature < GREEDY_BELOW || topK === 1 || topP === 0) {
      let best = bestBlock * BLOCK;
      while (logitAt(best) !== bestLogit) best += 1;
      return best;
    }
    for (let block = 0; block < maxima.length; block += 1)
      ofBlocks[block] = (bestLogit - (maxima[block] as number)) / temperature;
    const gaps: Gaps = { vocabulary: logits.length, ofBlocks, of: (id) => (bestLogit - logitAt(id)) / temperature };
    if (topK === 0 && topP === 1) return drawByRejection(gaps, random);

    const candidates = this.#candidates;
    let total: number;
    if (topK === 0) {
      total = scanner.totalWeight(bestLogit, temperature);
      // Tokens lighter than this cannot together reach the weight that top-p leaves out, so all of them are left out.
      this.#gather(gaps, -Math.log(((1 - topP) * total) / gaps.vocabulary));
      candidates.weigh();
    } else {
      this.#gather(gaps, gapOfBestBlocks(ofBlocks, topK));
      candidates.keepBest(topK);
      total = candidates.weigh();
    }
    return candidates.idAt(random() * (topP < 1 ? candidates.keepBest(topP * total) : total));
  }

  score(logits: Logits, id: number, alternatives: number): TokenScore {
    const scanner = this.#scannerFor(logits);
    const maxima = scanner.scan(logits);
    const [bestLogit, logitAt] = [maxima[argmax(maxima)] as number, logitReader(logits)];
    const logTotal = bestLogit + Math.log(scanner.totalWeight(bestLogit, 1));
    // As many blocks reach this floor as there are alternatives to find, so none of those lies below it.
    const floor = alternatives === 0 ? Infinity : (maxima.toSorted().at(-alternatives) ?? -Infinity);
    const top: { id: number; logprob: number }[] = [];
    for (let block = 0; block < maxima.length; block += 1) {
      if ((maxima[block] as number) < floor) continue;
      for (let other = block * BLOCK; other < (block + 1) * BLOCK; other += 1)
        if (logitAt(other) >= floor) top.push({ id: other, logprob: logitAt(other) - logTotal });
    }
    return { logprob: logitAt(id) - logTotal, top: top.sort((a, b) => b.logprob - a.logprob).slice(0, alternatives) };
  }

  close(): void {
    for (const scanner of this.#scanners.values()) scanner.close();
  }

  #scannerFor(logits: Logits): RowScanner {
    const element = logits instanceof Float32Array ? ELEMENT.float32 : ELEMENT.float16;
    const scanner = this.#scanners.get(element) ?? new RowScanner(logits.length, element);
    this.#scanners.set(element, scanner);
    return scanner;
  }

  #gather(gaps: Gaps, widestGap: number): void {
    const limit = Math.min(Math.max(widestGap, 0), NEGLIGIBLE_GAP);
    this.#candidates.clear(gaps.vocabulary);
    for (let block = 0; block < gaps.ofBlocks.length; block += 1) {
      if ((gaps.ofBlocks[block] as number) > limit) continue;
      for (let id = block * BLOCK; id < (block + 1) * BLOCK; id += 1) {
        const gap = gaps.of(id);
        if (gap <= limit) this.#candidates.add(id, gap);
      }
    }
  }
}

/** The k best blocks hold k tokens within this gap, so no token beyond it is among the k best. */
function gapOfBestBlocks(ofBlocks: Float64Array, topK: number): number {
  if (topK > ofBlocks.length) return NEGLIGIBLE_GAP;
  const best = new Float64Array(topK).fill(NEGLIGIBLE_GAP);
  for (let block = 0; block < ofBlocks.length; block += 1) {
    const gap = ofBlocks[block] as number;
    let rank = topK - 1;
    if (gap >= (best[rank] as number)) continue;
    for (; rank > 0 && gap < (best[rank - 1] as number); rank -= 1) best[rank] = best[rank - 1] as number;
    best[rank] = gap;
  }
  return best[topK - 1] as number;
}

/**
 * Rejection sampling from the whole softmax, without computing it. A block is proposed by the weight of its best token,
 * and one of its ids at random. The id is accepted by its weight relative to that best token. The two chances multiply
 * to the id's own weight, so the draw is exact. On average, at least one proposal in BLOCK is accepted.
 */
function drawByRejection(gaps: Gaps, random: () => number): number {
  const { ofBlocks } = gaps;
  const cumulative = new Float64Array(ofBlocks.length);
  let total = 0;
  for (let block = 0; block < ofBlocks.length; block += 1) {
    total += Math.exp(-(ofBlocks[block] as number));
    cumulative[block] = total;
  }
  for (;;) {
    const position = random() * total;
    let block = 0;
    for (let high = ofBlocks.length - 1; block < high; ) {
      const middle = (block + high) >> 1;
      if ((cumulative[middle] as number) > position) high = middle;
      else block = middle + 1;
    }
    const id = block * BLOCK + Math.floor(random() * BLOCK);
    if (random() < Math.exp((ofBlocks[block] as number) - gaps.of(id))) return id;
  }
}
