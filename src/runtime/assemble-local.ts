/** Models that run in this process: one that is loaded at the start, or several that take turns in the memory. */
import type { Logger } from "pino";
import { DeviceMemory } from "../engine/on-demand/device-memory.ts";
import { OnDemandEngine } from "../engine/on-demand/on-demand-engine.ts";
import type { Device } from "../engine/onnx/devices/device.ts";
import { totalBytes, usesHostMemory } from "../engine/onnx/memory/footprint.ts";
import { planGraph, usableBytes } from "../engine/onnx/memory/memory-plan.ts";
import { describePlacement, type Placement, toPlacement } from "../engine/onnx/placement.ts";
import { createModelParts, loadModel, startEngine } from "../model/load-model.ts";
import { startTokenizer } from "../model/tokenizer/tokenizer.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { readGraph } from "../weights/read-graph.ts";
import type { PlacedModel } from "./assemble-remote.ts";
import { type DownloadHooks, engineOptions, withExport } from "./find-export.ts";

export function logPlacement(log: Logger, placement: Placement): void {
  log.info({ placement }, describePlacement(placement));
  for (const warning of placement.warnings ?? []) log.warn(warning);
}

/** `beforeLoad` is told the model's name once its files are there, before the slow part. */
export const loadLocalModel = (
  settings: LoadedSettings,
  hooks: DownloadHooks,
  beforeLoad: (name: string) => Promise<void>,
): Promise<PlacedModel> =>
  withExport(settings, hooks, async (files, device, reason) => {
    await beforeLoad(files.name);
    const model = await loadModel(files, engineOptions(settings, device));
    return { model, placement: toPlacement(device, reason, model.engine.facts) };
  });

/** Plans each model as if it had its device to itself, so that its context never depends on what else is loaded. */
export class OnDemandModels {
  readonly #memories: Map<string, DeviceMemory> = new Map();
  readonly #hooks: DownloadHooks;
  readonly #log: Logger;
  readonly #areSeveral: boolean;

  constructor(hooks: DownloadHooks, log: Logger, count: number) {
    this.#hooks = hooks;
    this.#log = log;
    this.#areSeveral = count > 1;
  }

  /** Fetches its files and checks that it fits, so that no request has to. Its weights are not loaded. */
  prepare(settings: LoadedSettings): Promise<PlacedModel> {
    return withExport(settings, this.#hooks, async (files, device, reason) => {
      const { name, stated, graphPath } = files;
      // A pool of one context, where one model alone would take all the memory that it can use.
      const oneContext = this.#areSeveral ? (settings.context ?? stated.maxPositions) : undefined;
      const wanted = { ...engineOptions(settings, device), poolTokens: settings.cacheTokens ?? oneContext };
      const plan = planGraph(await readGraph(graphPath), stated, settings.batching, wanted);
      const { contextTokens, slots, poolTokens, sandboxBytes } = plan;
      const isDrafting = settings.batching && settings.drafting;
      const whyUnbatched = settings.batching ? undefined : "the batching setting is off";
      const unknown = { vocabulary: 0, cpuOperators: {}, isReplaying: false };
      const placement = toPlacement(device, reason, { ...plan, ...unknown, isDrafting, whyUnbatched });

      const tokenizer = await startTokenizer(files.tokenizerPath);
      const log = this.#log.child({ model: name });
      const engine = new OnDemandEngine({
        ...{ name, contextTokens, isDrafting },
        memory: this.#findMemory(device, sandboxBytes),
        bytes: totalBytes(plan) - sandboxBytes,
        async start() {
          const started = await startEngine(files, tokenizer, { ...wanted, contextTokens, slots, poolTokens });
          logPlacement(log, Object.assign(placement, toPlacement(device, reason, started.facts)));
          return started;
        },
        onUnload: () => log.info("unloaded"),
      });
      try {
        return { model: { ...createModelParts(files, tokenizer), engine }, placement };
      } catch (error) {
        await tokenizer.close();
        throw error;
      }
    });
  }

  #findMemory(device: Device, sandboxBytes: number): DeviceMemory {
    const place = usesHostMemory(device) ? "host" : "gpu";
    const memory = this.#memories.get(place) ?? new DeviceMemory(usableBytes(device) - sandboxBytes);
    this.#memories.set(place, memory);
    return memory;
  }
}
