import { decodeMessage, encodeMessage } from "../../../weights/onnx-proto.ts";
import type { GraphFile } from "../../../weights/read-graph.ts";
import type { Pointer } from "../c-api.ts";
import { KernelOperator } from "../kernels/operator.ts";
import { replaceNodes } from "../kernels/replace-nodes.ts";
import type { LoadOptions } from "../load-options.ts";
import type { MemoryPlan } from "../memory/memory-plan.ts";
import { followWeightLinks } from "../packed/weight-links.ts";
import { Replay } from "../replay.ts";
import type { Logits } from "../sampling/logits.ts";
import { type OrtSessionOptions, Session } from "../session.ts";
import type { Signature } from "../signature.ts";
import { InputBuffer, logitsBuffer, tensorBytes } from "../step-buffers.ts";
import { chunkOn, type Decoder, type OpenedDecoder, type Slice, type StepLimits, type Traffic } from "../stepper.ts";
import { KvCache } from "./kv-cache.ts";

export function openPlain(
  options: LoadOptions,
  graph: GraphFile,
  signature: Signature,
  plan: MemoryPlan,
  capture: boolean,
): OpenedDecoder {
  const { graphPath, device, threads } = options;
  const kernels = KernelOperator.open(device);
  let session: Session | undefined;
  const close = (): void => {
    session?.close();
    kernels?.close();
  };
  try {
    const where = graph.isCorrected || kernels ? inMemory(graph.bytes, graphPath, kernels) : { graph: graphPath };
    session = new Session({ ...where, device: device.kind, threads, capture });
    return { session, decoder: new PlainDecoder(session, signature, plan.contextTokens, plan.slots), close };
  } catch (error) {
    close();
    throw error;
  }
}

function inMemory(
  bytes: Uint8Array,
  graphPath: string,
  kernels: KernelOperator | undefined,
): Pick<OrtSessionOptions, "graph" | "folder" | "operators"> {
  const model = decodeMessage("SealedModel", bytes);
  const folder = followWeightLinks(model, graphPath);
  const graph = encodeMessage("SealedModel", model);
  if (kernels === undefined) return { graph, folder };
  return { graph: replaceNodes(graph, folder, kernels), folder, operators: [kernels.domain] };
}

/** Runs a graph as it was exported, one sequence a step. Buffers are allocated once, and each step uses a part. */
class PlainDecoder implements Decoder {
  readonly chunkTokens: number;
  readonly limits: StepLimits = { slices: 1, rows: 1 };
  /** Each slot has a whole context of its own, since the graph takes it as one tensor. */
  readonly poolTokens: number;
  lastTraffic: Traffic = { sentBytes: 0, readBytes: 0 };
  readonly #session: Session;
  readonly #signature: Signature;
  readonly #contextTokens: number;
  readonly #inputs: readonly InputBuffer[];
  readonly #logits: Logits;
  readonly #caches: readonly KvCache[];
  readonly #bindings: readonly Pointer[];
  #replay: Replay | undefined;

  constructor(session: Session, signature: Signature, contextTokens: number, slots: number) {
    const { vocabulary, element, rows } = signature.logits;
    const chunk = chunkOn(session);
    const fittingRows = Math.ceil(chunk.logitsBytes / tensorBytes([vocabulary], element));
    this.#session = session;
    this.#signature = signature;
    this.#contextTokens = contextTokens;
    this.poolTokens = slots * contextTokens;
    // A graph that gives logits for every position gets shorter chunks, so that those fit the budget.
    this.chunkTokens = rows === "last" ? chunk.tokens : Math.min(chunk.tokens, fittingRows);
    this.#logits = logitsBuffer(signature, rows === "all" && session.isOnHost ? this.chunkTokens : 1);
    this.#inputs = signature.inputs.map((input) => new InputBuffer(input, contextTokens));
    this.#caches = Array.from({ length: slots }, () => new KvCache(session, signature.cache, contextTokens));
    this.#bindings = this.#caches.map((cache) => cache.newBinding());
  }

  startReplaying(): void {
    this.#replay = new Replay(this.#session, this.#signature, this.#caches, this.#contextTokens);
  }

  stepAll(slices: readonly Slice[]): Logits[][] {
    return slices.map(({ slot, ids, pastTokens }) => [this.step(slot, ids, pastTokens)]);
  }

  step(slot: number, ids: readonly number[], pastTokens: number): Logits {
    const { vocabulary, rows: given } = this.#signature.logits;
    const rows = given === "last" ? 1 : ids.length;
    this.lastTraffic = { sentBytes: 0, readBytes: 0 };
    if (ids.length === 1 || rows === 1 || this.#session.isOnHost) {
      return this.#runAndRead(slot, ids, pastTokens, rows).subarray((rows - 1) * vocabulary, rows * vocabulary);
    }
    // Only one row may cross from a GPU, so the others stay there and the last token has a run of its own.
    const binding = this.#bindInputs(slot, ids.slice(0, -1), pastTokens);
    this.#session.discard(binding, "logits");
    this.#session.run(binding);
    return this.#runAndRead(slot, ids.slice(-1), pastTokens + ids.length - 1, 1);
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    if (from !== to) (this.#caches[to] as KvCache).copyFrom(this.#caches[from] as KvCache, tokens);
    return tokens;
  }

  resumableTokens(_slot: number, tokens: number): number {
    return tokens;
  }

  #runAndRead(slot: number, ids: readonly number[], pastTokens: number, rows: number): Logits {
    const { vocabulary, element } = this.#signature.logits;
    const shape = [1, rows, vocabulary];
    this.lastTraffic.readBytes += tensorBytes(shape, element);
    if (this.#replay !== undefined && ids.length === 1) {
      this.lastTraffic.sentBytes += this.#replay.sentBytes;
      return this.#replay.step(slot, ids[0] as number, pastTokens);
    }
    const binding = this.#bindInputs(slot, ids, pastTokens);
    this.#session.bindHost(binding, "Output", { name: "logits", data: this.#logits, shape, element });
    this.#session.run(binding);
    return this.#logits;
  }

  #bindInputs(slot: number, ids: readonly number[], pastTokens: number): Pointer {
    const binding = this.#bindings[slot] as Pointer;
    for (const input of this.#inputs) {
      const shape = input.write(ids, pastTokens);
      this.lastTraffic.sentBytes += tensorBytes(shape, input.element);
      this.#session.bindHost(binding, "Input", { name: input.name, data: input.words, shape, element: input.element });
    }
    return binding;
  }
}
