import type { LoadOptions } from "../load.ts";
import type { MemoryPlan } from "../memory-plan.ts";
import { Session } from "../session.ts";
import type { Opened } from "../stepper.ts";
import { attendOnHost, HostAttention } from "./host-attention.ts";
import { type Packing, packGraph } from "./pack-graph.ts";
import { PackedDecoder } from "./packed-decoder.ts";
import { PagedAttention } from "./paged-attention.ts";
import { attendPaged } from "./paged-nodes.ts";
import { poolShape } from "./pool-shape.ts";

export function openPacked(
  { device, threads }: LoadOptions,
  packing: Packing,
  plan: MemoryPlan,
  capture: boolean,
): Opened {
  const { signature, cacheElement } = packing;
  const isOnHost = device.kind === "cpu";
  const { bytes, folder, layers, inputs } = packGraph(packing, isOnHost ? attendOnHost : attendPaged);
  const shape = poolShape(device.kind, signature.windowTokens, plan);
  const host = isOnHost ? new HostAttention(layers, cacheElement, shape) : undefined;
  let session: Session | undefined;
  const close = (): void => {
    session?.close();
    host?.close();
  };
  try {
    const where = { graph: bytes, folder, operators: host?.operator.domain };
    session = new Session({ ...where, device: device.kind, threads, capture });
    host?.allocate(session);
    const attention = host ?? new PagedAttention(session, layers, shape);
    return { session, decoder: new PackedDecoder(session, { ...signature, inputs }, attention, shape), close };
  } catch (error) {
    close();
    throw error;
  }
}
