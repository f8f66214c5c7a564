import assert from "node:assert";
import { randomBytes } from "node:crypto";
import type { Logger } from "pino";
import type { Placement } from "../engine/onnx/placement.ts";
import type { ReplicaOptions } from "../engine/remote/replicas.ts";
import { RunningModel } from "../engine/remote/running-model.ts";
import { RuntimeError } from "../errors.ts";
import { loadRemoteModel } from "../model/load-model.ts";
import type { Model } from "../model/model.ts";
import type { LoadedModel } from "../model/round-source.ts";
import { connectChat } from "../model/upstream/connect.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { resolveSource } from "../weights/locate.ts";
import { findVocabulary } from "./find-export.ts";

export interface PlacedModel {
  readonly model: LoadedModel;
  readonly placement: Placement;
}

/** The options of `Replicas.start` that do not depend on the protocol. */
function replicaOptions(settings: LoadedSettings, log: Logger): Omit<ReplicaOptions, "healthPath" | "vet"> {
  if (settings.engineUrl.length === 0) {
    const problem = `--engine ${settings.engine} needs the address of its server.`;
    throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Give it with --engine-url." });
  }
  return { ...settings.remote, urls: settings.engineUrl, key: settings.engineKey ?? undefined, log };
}

async function expectModel({ model, isModelGiven }: LoadedSettings, log: Logger): Promise<RunningModel> {
  const source = await resolveSource(model);
  const repository = "repository" in source ? source.repository : undefined;
  return new RunningModel({ name: source.name, repository, isGiven: isModelGiven }, log);
}

/** Any client can read the placement, so it leaves out the engine's address. */
export const remotePlacement = ({ engine, engineUrl }: LoadedSettings, contextTokens: number): Placement => ({
  device: "remote",
  hardware: engineUrl.length === 1 ? engine : `${engine}, ${engineUrl.length} replicas`,
  reason: `The context is ${contextTokens} tokens.`,
  context_tokens: contextTokens,
  slots: 0,
  cache_tokens: 0,
  weight_bytes: 0,
  cache_bytes: 0,
  working_bytes: 0,
  sandbox_bytes: 0,
  graph_capture: false,
  batching: true,
  no_batching_reason: null,
  drafting: false,
  cpu_operators: {},
});

/** Without a `secret`, this process shares the engine's prompt cache with no other process. */
export async function connectTokenEngine(
  settings: LoadedSettings,
  log: Logger,
  secret: Uint8Array = randomBytes(32),
): Promise<Model> {
  const { engine: kind } = settings;
  assert(kind !== "onnx" && kind !== "chat", `${kind} is no remote token engine.`);
  const pool = replicaOptions(settings, log);
  const servedAs = settings.engineModel ?? undefined;
  const maxContextTokens = settings.context ?? undefined;
  const running = await expectModel(settings, log);
  return loadRemoteModel(await findVocabulary(settings), { kind, pool, secret, servedAs, running, maxContextTokens });
}

/** Connects to a remote token engine or a chat upstream. */
export async function connectModel(settings: LoadedSettings, log: Logger, secret?: Uint8Array): Promise<PlacedModel> {
  const model =
    settings.engine === "chat"
      ? await connectChat(
          await findVocabulary(settings),
          replicaOptions(settings, log),
          settings,
          await expectModel(settings, log),
          secret,
        )
      : await connectTokenEngine(settings, log, secret);
  return { model, placement: remotePlacement(settings, model.engine.contextTokens) };
}
