import type { OnnxGraph } from "../../../weights/onnx-proto.ts";
import { attendsInKernel, KernelAttention } from "../kernels/attention.ts";
import { KernelOperator } from "../kernels/operator.ts";
import { replaceNodes } from "../kernels/replace-nodes.ts";
import type { LoadOptions } from "../load-options.ts";
import type { MemoryPlan } from "../memory/memory-plan.ts";
import { Session } from "../session.ts";
import type { OpenedDecoder } from "../stepper.ts";
import { attendOnHost, HostAttention } from "./host/host-attention.ts";
import { type Packing, packGraph } from "./pack-graph.ts";
import { PackedDecoder } from "./packed-decoder.ts";
import { PagedAttention } from "./paged-attention.ts";
import { attendPaged } from "./paged-nodes.ts";
import { poolShape } from "./pool-shape.ts";

export function openPacked(
  { device, threads }: LoadOptions,
  exported: OnnxGraph,
  packing: Packing,
  plan: MemoryPlan,
  capture: boolean,
): OpenedDecoder {
  const { signature, cacheElement } = packing;
  const isOnHost = device.kind === "cpu";
  const shape = poolShape(device.kind, signature.windowTokens, plan);
  const kernels = KernelOperator.open(device);
  const own =
    kernels && attendsInKernel(exported, signature) ? new KernelAttention(kernels, shape, signature) : undefined;
  let host: HostAttention | undefined;
  let session: Session | undefined;
  const close = (): void => {
    session?.close();
    own?.close();
    host?.close();
    kernels?.close();
  };
  try {
    const { bytes, folder, layers, inputs } =
      own === undefined
        ? packGraph(packing, isOnHost ? attendOnHost : attendPaged)
        : packGraph(packing, own.attend, KernelAttention.ELEMENT);
    if (isOnHost && own === undefined) host = new HostAttention(layers, cacheElement, shape);
    const graph = kernels === undefined ? bytes : replaceNodes(bytes, folder, kernels);
    const operators = [host?.operator, kernels].flatMap((operator) => operator?.domain ?? []);
    session = new Session({ graph, folder, operators, device: device.kind, threads, capture });
    (own ?? host)?.allocate(session);
    const attention = own ?? host ?? new PagedAttention(session, layers, shape);
    return { session, decoder: new PackedDecoder(session, { ...signature, inputs }, attention, shape), close };
  } catch (error) {
    close();
    throw error;
  }
}
