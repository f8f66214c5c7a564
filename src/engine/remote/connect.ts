import { RuntimeError } from "../../errors.ts";
import { llamacpp } from "./llamacpp.ts";
import type { Protocol, RemoteVocabulary } from "./protocol.ts";
import { RemoteEngine, type RemoteParts } from "./remote-engine.ts";
import type { Replica } from "./replica.ts";
import { type ReplicaOptions, Replicas } from "./replicas.ts";
import type { RunningModel } from "./running-model.ts";
import { sglang } from "./sglang.ts";
import { vllm } from "./vllm.ts";

const PROTOCOLS = { vllm, sglang, llamacpp } satisfies Record<string, (vocabulary: RemoteVocabulary) => Protocol>;
export type TokenEngineKind = keyof typeof PROTOCOLS;

/** Plain words, which every implementation of the same vocabulary tokenizes alike. */
const PROBE: string = "The quick brown fox counts every token twice";

export interface ConnectOptions extends Pick<RemoteParts, "handOver" | "secret"> {
  readonly kind: TokenEngineKind;
  readonly pool: Omit<ReplicaOptions, "healthPath" | "vet">;
  readonly vocabulary: RemoteVocabulary;
  readonly stopIds: readonly number[];
  /** The model's name here, and its name on the server if the operator gave one. */
  readonly name: string;
  readonly servedAs: string | undefined;
  readonly running?: RunningModel;
  /** The upper limit on the context size, and the size to assume if no server reports one. */
  readonly maxContextTokens: number | undefined;
  readonly statedContextTokens: number | undefined;
}

const mismatch = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "engine_mismatch", problem, remedy });

/** Checks that each server has the same tokenizer as we do, and uses the smallest of their context sizes. */
export async function connectEngine(options: ConnectOptions): Promise<RemoteEngine> {
  const { vocabulary, stopIds, name, pool } = options;
  const protocol = PROTOCOLS[options.kind](vocabulary);
  const stops = [...vocabulary.markers].filter(([, id]) => stopIds.includes(id));
  const probe = PROBE + stops.map(([spelling]) => spelling).join("");
  const expected = await vocabulary.encode([PROBE, ...stops.map(([, id]) => id)]);
  const models = new Map<Replica, string | undefined>();
  const contexts: number[] = [];
  let engine: RemoteEngine | undefined;

  async function vet(replica: Replica): Promise<void> {
    const { url } = replica;
    const { model, names, contextTokens, ids } = await protocol.describe(replica, options.servedAs, probe);
    if (ids === undefined)
      pool.log.warn({ url }, `the engine does not say how it tokenizes, so it is taken to run ${name}`);
    else if (ids.join() !== expected.join())
      throw mismatch(
        `The engine at ${url} runs a model whose tokenizer is not ${name}'s.`,
        "Name its model with --model, and its kind with --engine.",
      );
    options.running?.check(names, replica);
    if (engine !== undefined && (contextTokens ?? Infinity) < engine.contextTokens) {
      const problem = `The engine at ${url} has a context of ${contextTokens} tokens, and ${engine.contextTokens} are in use.`;
      throw mismatch(problem, "Give it as many, or lower --context.");
    }
    if (engine === undefined && contextTokens !== undefined) contexts.push(contextTokens);
    models.set(replica, model);
  }

  const replicas = await Replicas.start({ ...pool, healthPath: "/health", quickPath: "/v1/models", vet });
  const offered = contexts.length > 0 ? contexts : [options.statedContextTokens ?? Infinity];
  const contextTokens = Math.min(...offered, options.maxContextTokens ?? Infinity);
  if (contextTokens === Infinity) {
    replicas.close();
    throw mismatch("Neither the engine nor the model says how long its context is.", "Give it with --context.");
  }
  engine = new RemoteEngine({ ...options, protocol, replicas, models, contextTokens });
  return engine;
}
