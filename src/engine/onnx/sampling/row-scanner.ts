import { GraphBuilder, tensorValue } from "../../../weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import type { Pointer } from "../c-api.ts";
import { Session } from "../session.ts";
import type { Logits } from "./logits.ts";

export const BLOCK: number = 64;
const HALF_MINUS_INFINITY: number = 0xfc00;

/**
 * The two passes over a whole row of logits that sampling needs. They are small graphs on the CPU, whose vector
 * kernels are several times faster than a loop here.
 */
export class RowScanner {
  readonly #row: Logits;
  readonly #maxima: Float32Array;
  readonly #best: Float32Array = new Float32Array(1);
  readonly #temperature: Float32Array = new Float32Array(1);
  readonly #total: Float32Array = new Float32Array(1);
  readonly #findMaxima: Pass;
  readonly #sumWeights: Pass;

  constructor(vocabulary: number, element: number) {
    const blocks = Math.ceil(vocabulary / BLOCK);
    // The last block is padded with -Infinity, which has zero probability.
    const length = blocks * BLOCK;
    this.#row =
      element === ELEMENT.float16
        ? new Uint16Array(length).fill(HALF_MINUS_INFINITY)
        : new Float32Array(length).fill(-Infinity);
    this.#maxima = new Float32Array(blocks);
    const widened = (graph: GraphBuilder): string => graph.node("Cast", ["row"], { to: ELEMENT.float32 });

    this.#findMaxima = new Pass({ row: this.#row }, this.#maxima, (graph) => {
      const shape = graph.constant(ELEMENT.int64, [2], BigInt64Array.of(-1n, BigInt(BLOCK)));
      const axis = graph.constant(ELEMENT.int64, [1], BigInt64Array.of(1n));
      graph.node("ReduceMax", [graph.node("Reshape", [widened(graph), shape]), axis], { keepdims: 0 }, ["result"]);
    });
    this.#sumWeights = new Pass(
      { row: this.#row, best: this.#best, temperature: this.#temperature },
      this.#total,
      (graph) => {
        const exponents = graph.node("Div", [graph.node("Sub", [widened(graph), "best"]), "temperature"]);
        graph.node("ReduceSum", [graph.node("Exp", [exponents])], {}, ["result"]);
      },
    );
  }

  /** Takes in a row, and gives the largest logit of each block of ids. */
  scan(logits: Logits): Float32Array {
    this.#row.set(logits);
    this.#findMaxima.run();
    return this.#maxima;
  }

  /** The softmax's denominator for the row last scanned, with the best token weighing 1. */
  totalWeight(bestLogit: number, temperature: number): number {
    this.#best[0] = bestLogit;
    this.#temperature[0] = temperature;
    this.#sumWeights.run();
    return this.#total[0] as number;
  }

  close(): void {
    this.#findMaxima.session.close();
    this.#sumWeights.session.close();
  }
}

/** A graph that is bound to fixed vectors, and has one output, "result". */
class Pass {
  readonly session: Session;
  readonly #binding: Pointer;

  constructor(inputs: Readonly<Record<string, Logits>>, result: Float32Array, build: (graph: GraphBuilder) => void) {
    const elementType = (vector: Logits): number =>
      vector instanceof Float32Array ? ELEMENT.float32 : ELEMENT.float16;
    const vectors = Object.entries({ ...inputs, result });
    const builder = new GraphBuilder();
    for (const [name, vector] of vectors) {
      builder.graph[name === "result" ? "outputs" : "inputs"].push(
        tensorValue(name, elementType(vector), [vector.length]),
      );
    }
    build(builder);
    this.session = new Session({ graph: builder.encode(), device: "cpu", threads: 1, capture: false });
    this.#binding = this.session.newBinding();
    for (const [name, vector] of vectors) {
      const tensor = { name, data: vector, shape: [vector.length], element: elementType(vector) };
      this.session.bindHost(this.#binding, name === "result" ? "Output" : "Input", tensor);
    }
  }

  run(): void {
    this.session.run(this.#binding);
  }
}
