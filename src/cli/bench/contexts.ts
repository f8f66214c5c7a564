import { BENCH_CONTEXTS, BENCH_STEPS } from "../../engine/onnx/measure.ts";
import { describePlacement, type Placement } from "../../engine/onnx/placement.ts";
import { printJson } from "../output.ts";
import { table } from "../table.ts";

export interface BenchTarget {
  readonly model: string;
  readonly placement: Placement;
  /** The headings of the figures that `measure` gives after those that every engine has. */
  readonly moreHeadings: readonly string[];
  measure(contextTokens: number, steps: number): Promise<object>;
}

const HEAD: readonly string[] = ["context", "first token ms", "prefill tokens/s", "decode tokens/s"];

/** Measures each of the usual contexts, cut to what the engine holds, and prints the figures. */
export async function benchContexts(
  { model, placement, moreHeadings, measure }: BenchTarget,
  asJson: boolean,
): Promise<void> {
  console.error(describePlacement(placement));
  const steps = Math.min(BENCH_STEPS, placement.context_tokens >> 1);
  const results: object[] = [];
  for (const tokens of new Set(BENCH_CONTEXTS.map((it) => Math.min(it, placement.context_tokens - steps - 1)))) {
    console.error(`Measuring a context of ${tokens} tokens.`);
    results.push(await measure(tokens, steps));
  }
  if (asJson) printJson({ model, placement, results });
  else console.log(table([...HEAD, ...moreHeadings], results.map(Object.values)));
}
