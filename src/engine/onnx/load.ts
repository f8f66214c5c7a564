import prettyBytes from "pretty-bytes";
import { messageOf, RuntimeError } from "../../errors.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import type { Stated } from "../../weights/model-files.ts";
import { readGraph, weightBytesOf } from "../../weights/read-graph.ts";
import { Decoder } from "./decoder.ts";
import type { Device } from "./devices/device.ts";
import { cacheBytesPerToken } from "./kv-cache.ts";
import { argmax, floatsOf } from "./logits.ts";
import { type MemoryPlan, planMemory, type Wanted } from "./memory-plan.ts";
import { proveReplay } from "./prove-replay.ts";
import { Sampler } from "./sampler.ts";
import { Session } from "./session.ts";
import { checkExpertLayout, type Signature, signatureOf } from "./signature.ts";

const OUT_OF_MEMORY: RegExp = /out.?of.?(?:device.?)?memory|failed to allocate|allocation failed|bad_alloc/i;

export interface LoadOptions extends Wanted {
  readonly graphPath: string;
  readonly stated: Stated;
  readonly device: Device;
  readonly threads: number;
}

export interface EngineFacts extends MemoryPlan {
  readonly vocabulary: number;
  /** How many nodes of each operator a GPU has left to the CPU. */
  readonly cpuOperators: Readonly<Record<string, number>>;
  readonly isReplaying: boolean;
}

export interface LoadedDecoder {
  readonly decoder: Decoder;
  readonly sampler: Sampler;
  readonly facts: EngineFacts;
  close(): void;
}

/** Checks a graph, plans its memory, loads it and tries it, so that what cannot run fails here and not in a request. */
export async function loadDecoder(options: LoadOptions): Promise<LoadedDecoder> {
  const { signature, plan } = await inspect(options);
  if (mayCapture(options.device, signature)) {
    try {
      return open(options, signature, plan, true);
    } catch {
      // Only trying tells whether the provider can capture this graph. Any other fault will show again without.
    }
  }
  try {
    return open(options, signature, plan, false);
  } catch (error) {
    if (error instanceof RuntimeError) throw error;
    const problem = `onnxruntime cannot run ${options.graphPath} on ${options.device.kind}: ${messageOf(error)}`;
    throw new RuntimeError(
      OUT_OF_MEMORY.test(problem)
        ? {
            code: "out_of_memory",
            problem,
            remedy: `Lower --context; the cache was to take ${prettyBytes(plan.cacheBytes)}.`,
          }
        : {
            code: "model_unsupported",
            problem,
            remedy: "Check that the export is whole and was made for this device.",
          },
    );
  }
}

async function inspect({
  graphPath,
  stated,
  device,
  ...wanted
}: LoadOptions): Promise<{ signature: Signature; plan: MemoryPlan }> {
  const graph = await readGraph(graphPath);
  const signature = signatureOf(graph, stated);
  checkExpertLayout(graph, stated, device.kind);
  const needs = {
    weightBytes: weightBytesOf(graph),
    cacheBytesPerToken: cacheBytesPerToken(signature.cache),
    maxPositions: Math.min(signature.maxPositions, stated.maxPositions ?? Infinity),
  };
  return { signature, plan: planMemory(device, needs, wanted) };
}

/**
 * A failed attempt costs a whole load of the weights, so a graph that is known to need the host in mid-step gets none.
 * `num_logits_to_keep` is read on the host by every provider.
 */
const mayCapture = ({ kind }: Device, signature: Signature): boolean =>
  (kind === "cuda" || (kind === "webgpu" && !signature.measuresMaskOnHost)) &&
  signature.inputs.every(({ name }) => name !== "num_logits_to_keep");

function open(
  { graphPath, device, threads }: LoadOptions,
  signature: Signature,
  plan: MemoryPlan,
  capture: boolean,
): LoadedDecoder {
  const session = new Session({ graph: graphPath, device: device.kind, threads, capture });
  try {
    const cpuOperators = session.cpuOperators();
    if ("GroupQueryAttention" in cpuOperators) {
      const reason = `${device.kind} cannot run its attention, so the cache would cross to the host at every step`;
      throw unsupportedModel(reason, `Use an export made for ${device.kind}, in float16, or another --device.`);
    }
    const decoder = new Decoder(session, signature, plan.contextTokens, plan.slots);
    argmax(floatsOf(decoder.step(0, [0, 1], 0)));
    if (plan.slots > 1) decoder.copyPrefix(0, plan.slots - 1, 2);
    if (capture) proveReplay(decoder, signature, plan);
    const facts = { ...plan, vocabulary: signature.logits.vocabulary, cpuOperators, isReplaying: capture };
    const sampler = new Sampler(facts.vocabulary, signature.logits.element);
    const close = (): void => {
      sampler.close();
      session.close();
    };
    return { decoder, sampler, facts, close };
  } catch (error) {
    session.close();
    throw error;
  }
}
