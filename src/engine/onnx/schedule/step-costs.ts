import type { DeviceKind } from "../../../weights/choose-export.ts";
import type { Signature } from "../signature.ts";

/**
 * What a step costs beyond its tokens, in units of what one more token adds. They are fixed and not timed, so that a
 * request on an idle server takes the same steps, and so gives the same answer to the same seed, every time.
 */
export interface StepCosts {
  /** Reading the weights, which all of a step's sequences share. */
  readonly step: number;
  /** What each sequence adds by being there: reading its cache. */
  readonly slice: number;
}

/** A token that is routed to experts of its own shares few weights with the others. A GPU's figures are a cautious guess. */
export function stepCostsOf(device: DeviceKind, { experts }: Pick<Signature, "experts">): StepCosts {
  const hasExperts = experts !== "none";
  if (device === "cpu") return hasExperts ? { step: 1, slice: 0.1 } : { step: 3, slice: 1 };
  return hasExperts ? { step: 2, slice: 0.5 } : { step: 8, slice: 1 };
}

/** A drafted token pays if it is at least this likely to be accepted, when `slices` sequences are decoding. */
export const breakEvenChance = ({ step, slice }: StepCosts, slices: number): number => 1 / (step / slices + slice + 1);
