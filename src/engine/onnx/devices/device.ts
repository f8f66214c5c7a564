import { totalmem } from "node:os";
import { RuntimeError } from "../../../errors.ts";
import type { DeviceKind } from "../../../weights/choose-export.ts";
import type { Kernels } from "../kernels/build.ts";

/** Something that can run a model, as found before any is loaded. */
export interface Device {
  readonly kind: DeviceKind;
  /** The hardware's or the driver's own name. */
  readonly name: string;
  /** A GPU driver that computes on the CPU. */
  readonly isSoftware: boolean;
  /** What the weights and the cache may take. */
  readonly memoryBytes: number;
  /** Our own, on the CPU. */
  readonly kernels?: Kernels;
  /** Of a GPU's driver and of onnxruntime, on which its arithmetic depends. The CPU has none. */
  readonly versions?: string;
}

export const deviceUnavailable = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "device_unavailable", problem, remedy });

/** A GPU that is there, and would serve after a step that the user can take. `auto` does not pass it over in silence. */
export class SetupNeeded extends RuntimeError {
  constructor(problem: string, remedy: string) {
    super({ code: "device_unavailable", problem, remedy });
  }
}

/** The machine's memory, or the container's share of it. */
export const hostMemoryBytes = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

/** The text in a buffer that C has filled. */
export const textIn = (bytes: Buffer): string => bytes.toString("utf8", 0, bytes.indexOf(0));
