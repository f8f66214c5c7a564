import type { ModelConfig } from "../../weights/model-files.ts";
import type { Host } from "./memory/footprint.ts";
import type { RequestedSizes } from "./memory/memory-plan.ts";
import type { Packing } from "./packed/pack-graph.ts";

export interface LoadOptions extends RequestedSizes, Host, Pick<Packing, "computesLastLayer"> {
  readonly graphPath: string;
  readonly stated: ModelConfig;
  readonly threads: number;
  /** Both are on unless they are false. */
  readonly batching?: boolean;
  readonly drafting?: boolean;
}
