import prettyBytes from "pretty-bytes";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import type { GraphFile } from "../../weights/read-graph.ts";
import { readCorrectedGraph } from "./corrections/correct-export.ts";
import type { Device } from "./devices/device.ts";
import { checkKernelNodes } from "./kernels/check-graph.ts";
import { largestStep } from "./largest-step.ts";
import type { LoadOptions } from "./load-options.ts";
import { packedCacheElement } from "./memory/cache-memory.ts";
import { type MemoryPlan, planGraph } from "./memory/memory-plan.ts";
import { openPacked } from "./packed/open-packed.ts";
import { provePacking } from "./packed/prove-packing.ts";
import { openPlain } from "./plain/plain-decoder.ts";
import { proveReplay } from "./prove-replay.ts";
import { argmax, copyAsFloats } from "./sampling/logits.ts";
import { Sampler } from "./sampling/sampler.ts";
import { type StepCosts, selectStepCosts } from "./schedule/step-costs.ts";
import { checkExpertLayout, readSignature, type Signature } from "./signature.ts";
import type { Decoder, OpenedDecoder } from "./stepper.ts";

const OUT_OF_MEMORY: RegExp = /out.?of.?(?:device.?)?memory|failed to allocate|allocation failed|bad_alloc/i;

export interface EngineFacts extends MemoryPlan {
  readonly vocabulary: number;
  /** How many nodes of each operator a GPU has left to the CPU. */
  readonly cpuOperators: Readonly<Record<string, number>>;
  readonly isReplaying: boolean;
  /** Why the graph runs as it was exported, one sequence a step and with no drafts, if it does. */
  readonly whyUnbatched?: string;
  readonly isDrafting: boolean;
  /** Faults found in the export. */
  readonly warnings?: readonly string[];
}

export interface LoadedDecoder {
  readonly decoder: Decoder;
  readonly sampler: Sampler;
  readonly facts: EngineFacts;
  /** The costs from which the scheduler decides whether a draft pays. Undefined when drafting is off. */
  readonly drafting: StepCosts | undefined;
  close(): void;
}

/** Checks a graph, plans its memory, loads it and tries it, so that what cannot run fails here and not in a request. */
export async function loadDecoder(options: LoadOptions): Promise<LoadedDecoder> {
  const graph = await readCorrectedGraph(options.graphPath, options.stated, options.device.kind);
  const loaded = loadGraph(graph, options);
  return { ...loaded, facts: { ...loaded.facts, warnings: graph.warnings } };
}

function loadGraph(graph: GraphFile, options: LoadOptions): LoadedDecoder {
  const { stated, device } = options;
  const signature = readSignature(graph, stated);
  checkExpertLayout(graph, stated, device.kind);
  checkKernelNodes(options.graphPath, graph, device);
  let whyUnbatched = "the batching setting is off";
  if (options.batching !== false) {
    const cacheElement = packedCacheElement(device.kind, signature);
    const packing = { ...options, bytes: graph.bytes, signature, cacheElement };
    const plan = planGraph(graph, stated, true, options);
    const attempt = (capture: boolean): LoadedDecoder =>
      selfTest(openPacked(options, graph, packing, plan, capture), { signature, plan, options, capture });
    try {
      return tryCapture(mayCapture(device, signature), attempt);
    } catch (error) {
      whyUnbatched = errorMessage(error);
    }
  }
  const plan = planGraph(graph, stated, false, options);
  try {
    return tryCapture(mayCapture(device, signature) && !needsHost(device, signature), (capture) =>
      selfTest(openPlain(options, graph, signature, plan, capture), {
        signature,
        plan,
        options,
        capture,
        whyUnbatched,
      }),
    );
  } catch (error) {
    throw error instanceof RuntimeError ? error : toLoadError(options, plan, error);
  }
}

function toLoadError({ graphPath, device }: LoadOptions, { cacheBytes }: MemoryPlan, error: unknown): RuntimeError {
  const problem = `onnxruntime cannot run ${graphPath} on ${device.kind}: ${errorMessage(error)}`;
  return new RuntimeError(
    OUT_OF_MEMORY.test(problem)
      ? {
          code: "out_of_memory",
          problem,
          remedy: `Lower --context or the cacheTokens setting; the cache was to take ${prettyBytes(cacheBytes)}.`,
        }
      : { code: "model_unsupported", problem, remedy: "Check that the export is whole and was made for this device." },
  );
}

/** Only trying shows whether the provider supports graph capture. Any other error recurs in the second attempt. */
function tryCapture(isWorthTrying: boolean, attempt: (capture: boolean) => LoadedDecoder): LoadedDecoder {
  try {
    return attempt(isWorthTrying);
  } catch (error) {
    if (!isWorthTrying) throw error;
    return attempt(false);
  }
}

/** WebGPU's unquantised experts read their routing back, and an attempt to capture that can crash. */
const mayCapture = ({ kind }: Device, { experts }: Signature): boolean =>
  kind === "cuda" || (kind === "webgpu" && experts !== "float");

/**
 * A failed attempt costs a whole load of the weights, so a graph that is known to need the host in mid-step gets none.
 * `num_logits_to_keep` is read on the host by every provider.
 */
const needsHost = ({ kind }: Device, { measuresMaskOnHost, inputs }: Signature): boolean =>
  (kind === "webgpu" && measuresMaskOnHost) || inputs.some(({ name }) => name === "num_logits_to_keep");

interface Trial {
  readonly options: LoadOptions;
  readonly signature: Signature;
  readonly plan: MemoryPlan;
  readonly capture: boolean;
  readonly whyUnbatched?: string;
}

function selfTest({ session, decoder, close }: OpenedDecoder, trial: Trial): LoadedDecoder {
  const { options, signature, plan, capture, whyUnbatched } = trial;
  const { kind } = options.device;
  const { vocabulary, element } = signature.logits;
  try {
    const cpuOperators = session.cpuOperators();
    if ("GroupQueryAttention" in cpuOperators) {
      const reason = `${kind} cannot run its attention, so the cache would cross to the host at every step`;
      throw unsupportedModel(reason, `Use an export made for ${kind}, in float16, or another --device.`);
    }
    const emptySlots = (): void => {
      for (let slot = 0; slot < plan.slots; slot += 1) decoder.copyPrefix(slot, slot, 0);
    };
    // A GPU that lacks the memory says so now. It also goes first because CUDA's allocator keeps every buffer that a
    // larger step has outgrown. On the CPU there is no such error to catch.
    if (kind !== "cpu") decoder.stepAll(largestStep(decoder, plan.contextTokens));
    emptySlots();
    argmax(copyAsFloats(decoder.step(0, [0, 1], 0)));
    if (plan.slots > 1) decoder.copyPrefix(0, plan.slots - 1, 2);
    if (whyUnbatched === undefined) provePacking(decoder, vocabulary);
    if (capture) proveReplay(decoder, signature, plan);
    emptySlots();
    const isDrafting = whyUnbatched === undefined && options.drafting !== false;
    const facts = { ...plan, vocabulary, cpuOperators, isReplaying: capture, whyUnbatched, isDrafting };
    const sampler = new Sampler(vocabulary, element);
    const closeAll = (): void => {
      sampler.close();
      close();
    };
    const drafting = isDrafting ? selectStepCosts(kind, signature) : undefined;
    return { decoder, sampler, facts, drafting, close: closeAll };
  } catch (error) {
    close();
    throw error;
  }
}
