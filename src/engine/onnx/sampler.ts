import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { mersenne } from "pure-rand/generator/mersenne";
import type { Sampling } from "../engine.ts";

/** A token this far below the best, in nats, weighs under 1e-13 of it: far less than the logits' own rounding. */
const NEGLIGIBLE_GAP: number = 30;
const BUCKETS: number = 2048;
const BUCKETS_PER_NAT: number = BUCKETS / NEGLIGIBLE_GAP;

export function seededRandom(seed: number | undefined): () => number {
  if (seed === undefined) return Math.random;
  const generator = mersenne(seed ^ Math.floor(seed / 2 ** 32));
  return () => uniformFloat64(generator);
}

export function argmax(logits: Float32Array): number {
  let best = -1;
  let bestLogit = Number.NEGATIVE_INFINITY;
  for (let id = 0; id < logits.length; id += 1) {
    const logit = logits[id] as number;
    if (logit > bestLogit) {
      best = id;
      bestLogit = logit;
    }
  }
  if (!Number.isFinite(bestLogit)) throw new Error("The model's logits are not finite numbers.");
  return best;
}

/** Applies temperature, then top-k, then top-p. The cuts are found by histogram; only one bucket is ever sorted. */
export class Sampler {
  #ids: Int32Array = new Int32Array(0);
  /** Each candidate's distance below the best logit, after temperature. */
  #gaps: Float64Array = new Float64Array(0);
  #weights: Float64Array = new Float64Array(0);
  #count: number = 0;
  readonly #histogram: Float64Array = new Float64Array(BUCKETS + 1);

  pick(logits: Float32Array, { temperature, topK, topP }: Sampling, random: () => number): number {
    const best = argmax(logits);
    if (temperature === 0 || topK === 1 || topP === 0) return best;
    this.#gather(logits, logits[best] as number, temperature);
    if (topK > 0 && topK < this.#count) {
      this.#weights.fill(1, 0, this.#count);
      this.#keepBest(topK);
    }
    let total = this.#weigh();
    if (topP < 1) total = this.#keepBest(topP * total);

    let left = random() * total;
    for (let index = 0; index < this.#count; index += 1) {
      left -= this.#weights[index] as number;
      if (left < 0) return this.#ids[index] as number;
    }
    return best;
  }

  #gather(logits: Float32Array, bestLogit: number, temperature: number): void {
    if (this.#ids.length < logits.length) {
      this.#ids = new Int32Array(logits.length);
      this.#gaps = new Float64Array(logits.length);
      this.#weights = new Float64Array(logits.length);
    }
    const floor = bestLogit - NEGLIGIBLE_GAP * temperature;
    let count = 0;
    for (let id = 0; id < logits.length; id += 1) {
      const logit = logits[id] as number;
      if (!(logit >= floor)) continue;
      this.#ids[count] = id;
      this.#gaps[count] = Math.min((bestLogit - logit) / temperature, NEGLIGIBLE_GAP);
      count += 1;
    }
    this.#count = count;
  }

  #weigh(): number {
    let total = 0;
    for (let index = 0; index < this.#count; index += 1) {
      const weight = Math.exp(-(this.#gaps[index] as number));
      this.#weights[index] = weight;
      total += weight;
    }
    return total;
  }

  /** Keeps the fewest best candidates whose weights reach `target`, and returns their total weight. */
  #keepBest(target: number): number {
    const [ids, gaps, weights, histogram] = [this.#ids, this.#gaps, this.#weights, this.#histogram.fill(0)];
    const bucketOf = (index: number): number => ((gaps[index] as number) * BUCKETS_PER_NAT) | 0;
    for (let index = 0; index < this.#count; index += 1) {
      histogram[bucketOf(index)] = (histogram[bucketOf(index)] as number) + (weights[index] as number);
    }
    let edge = 0;
    let total = 0;
    for (; edge <= BUCKETS && total + (histogram[edge] as number) < target; edge += 1)
      total += histogram[edge] as number;

    const onEdge: [id: number, gap: number, weight: number][] = [];
    let kept = 0;
    const keep = (id: number, gap: number, weight: number): void => {
      ids[kept] = id;
      gaps[kept] = gap;
      weights[kept] = weight;
      kept += 1;
    };
    for (let index = 0; index < this.#count; index += 1) {
      const bucket = bucketOf(index);
      if (bucket < edge) keep(ids[index] as number, gaps[index] as number, weights[index] as number);
      else if (bucket === edge) onEdge.push([ids[index] as number, gaps[index] as number, weights[index] as number]);
    }
    for (const [id, gap, weight] of onEdge.sort((a, b) => a[1] - b[1])) {
      if (total >= target) break;
      keep(id, gap, weight);
      total += weight;
    }
    this.#count = kept;
    return total;
  }
}
