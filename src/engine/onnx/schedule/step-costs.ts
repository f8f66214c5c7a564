import type { DeviceKind } from "../../../weights/choose-export.ts";
import type { Signature } from "../signature.ts";

/**
 * What a step costs beyond its tokens, in units of what one more token adds. They are fixed and not timed, so that a
 * request on an idle server takes the same steps, and so gives the same answer to the same seed, every time.
 */
export interface StepCosts {
  /** Reading the weights, which all of a step's sequences share. */
  readonly step: number;
  /** The overhead of each sequence, with a short and with a long context. Its tokens share one read of its cache. */
  readonly slice: { readonly short: number; readonly long: number };
}

/** The context at which a sequence's cost is halfway between the two. */
const MIDDLE_TOKENS: number = 4000;

/**
 * The CPU costs come from timings of `small` and of gpt-oss-20b's layers. A token that is routed to its own experts
 * shares few weights with the others. The GPU costs are a cautious guess.
 */
const COSTS: Readonly<Record<"cpu" | "gpu", Record<"dense" | "experts", StepCosts>>> = {
  cpu: {
    dense: { step: 2.5, slice: { short: 0.3, long: 3.5 } },
    experts: { step: 0.2, slice: { short: 0.6, long: 1 } },
  },
  gpu: { dense: { step: 8, slice: { short: 1, long: 4 } }, experts: { step: 1, slice: { short: 0.6, long: 2 } } },
};

export const selectStepCosts = (device: DeviceKind, { experts }: Pick<Signature, "experts">): StepCosts =>
  COSTS[device === "cpu" ? "cpu" : "gpu"][experts === "none" ? "dense" : "experts"];

/** A drafted token pays if it is at least this likely to be accepted, when `slices` sequences are decoding. */
export function breakEvenChance({ step, slice }: StepCosts, slices: number, contextTokens: number): number {
  const length = contextTokens / (contextTokens + MIDDLE_TOKENS);
  return 1 / (step / slices + slice.short + length * (slice.long - slice.short) + 1);
}
