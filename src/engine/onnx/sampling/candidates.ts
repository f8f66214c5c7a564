/** A token this far below the best, in nats, weighs under 1e-13 of it: far less than the logits' own rounding. */
export const NEGLIGIBLE_GAP: number = 30;
const BUCKETS: number = 2048;
const BUCKETS_PER_NAT: number = BUCKETS / NEGLIGIBLE_GAP;

/** Tokens with weights, in no order. The best of them are found by histogram; only one bucket is ever sorted. */
export class Candidates {
  #count: number = 0;
  #ids: Int32Array = new Int32Array();
  /** Each one's distance below the best, in nats. */
  #gaps: Float64Array = new Float64Array();
  #weights: Float64Array = new Float64Array();
  readonly #histogram: Float64Array = new Float64Array(BUCKETS + 1);

  /** Empties the list, and makes room for `capacity` entries. */
  clear(capacity: number): void {
    this.#count = 0;
    if (capacity <= this.#ids.length) return;
    this.#ids = new Int32Array(capacity);
    this.#gaps = new Float64Array(capacity);
    this.#weights = new Float64Array(capacity);
  }

  add(id: number, gap: number, weight: number = 1): void {
    this.#ids[this.#count] = id;
    this.#gaps[this.#count] = gap;
    this.#weights[this.#count] = weight;
    this.#count += 1;
  }

  /** Gives each its softmax weight, and returns their total. */
  weigh(): number {
    let total = 0;
    for (let index = 0; index < this.#count; index += 1) {
      const weight = Math.exp(-(this.#gaps[index] as number));
      this.#weights[index] = weight;
      total += weight;
    }
    return total;
  }

  /** Keeps the fewest best whose weights reach `target`, and returns their total weight. */
  keepBest(target: number): number {
    const [ids, gaps, weights, histogram, count] = [
      this.#ids,
      this.#gaps,
      this.#weights,
      this.#histogram.fill(0),
      this.#count,
    ];
    const bucketAt = (index: number): number => ((gaps[index] as number) * BUCKETS_PER_NAT) | 0;
    for (let index = 0; index < count; index += 1) {
      histogram[bucketAt(index)] = (histogram[bucketAt(index)] as number) + (weights[index] as number);
    }
    let edge = 0;
    let total = 0;
    for (; edge <= BUCKETS && total + (histogram[edge] as number) < target; edge += 1)
      total += histogram[edge] as number;

    // The kept ones move to the front, never past the one being read.
    const onEdge: [id: number, gap: number, weight: number][] = [];
    this.clear(count);
    for (let index = 0; index < count; index += 1) {
      const bucket = bucketAt(index);
      if (bucket < edge) this.add(ids[index] as number, gaps[index] as number, weights[index] as number);
      else if (bucket === edge) onEdge.push([ids[index] as number, gaps[index] as number, weights[index] as number]);
    }
    for (const [id, gap, weight] of onEdge.sort((a, b) => a[1] - b[1])) {
      if (total >= target) break;
      this.add(id, gap, weight);
      total += weight;
    }
    return total;
  }

  /** The id at `position` along the weights laid end to end. */
  idAt(position: number): number {
    let left = position;
    let index = 0;
    for (; index < this.#count - 1; index += 1) {
      left -= this.#weights[index] as number;
      if (left < 0) break;
    }
    return this.#ids[index] as number;
  }
}
