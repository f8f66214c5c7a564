import type { Logger } from "pino";
import type { Placement } from "./engine/onnx/placement.ts";
import type { ReplicaOptions } from "./engine/remote/replicas.ts";
import { RuntimeError } from "./errors.ts";
import { type DownloadHooks, findVocabulary } from "./find-export.ts";
import { connectChat } from "./model/chat/connect.ts";
import type { ServedModel } from "./model/round-source.ts";
import type { LoadedSettings } from "./settings/load.ts";

export interface PlacedModel {
  readonly model: ServedModel;
  readonly placement: Placement;
}

/** All that `Replicas.start` needs, but for what depends on the protocol. */
export function replicaOptions(settings: LoadedSettings, log: Logger): Omit<ReplicaOptions, "healthPath" | "vet"> {
  if (settings.engineUrl.length === 0) {
    const problem = `--engine ${settings.engine} needs the address of its server.`;
    throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Give it with --engine-url." });
  }
  return { ...settings.remote, urls: settings.engineUrl, key: settings.engineKey ?? undefined, log };
}

/** Any client may read this, so it holds no address. */
export const remotePlacement = ({ engine, engineUrl }: LoadedSettings, contextTokens: number): Placement => ({
  device: "remote",
  hardware: engineUrl.length === 1 ? engine : `${engine}, ${engineUrl.length} replicas`,
  reason: `The context is ${contextTokens} tokens.`,
  context_tokens: contextTokens,
  ...{
    slots: 0,
    weight_bytes: 0,
    cache_bytes: 0,
    graph_capture: false,
    batching: true,
    no_batching_reason: null,
    drafting: false,
    cpu_operators: {},
  },
});

/** The model behind any engine but onnx. */
export async function connectModel(settings: LoadedSettings, _hooks: DownloadHooks, log: Logger): Promise<PlacedModel> {
  const pool = replicaOptions(settings, log);
  if (settings.engine === "chat") {
    const model = await connectChat(await findVocabulary(settings), pool, settings);
    return { model, placement: remotePlacement(settings, model.engine.contextTokens) };
  }
  throw new RuntimeError({ code: "invalid_setting", problem: `This build has no ${settings.engine} engine.` });
}
