import { type Logger, pino } from "pino";
import { Containers } from "../agent/containers.ts";
import type { Services } from "../api/run/scope.ts";
import { describePlacement, toPlacement } from "../engine/onnx/placement.ts";
import { loadModel } from "../model/load-model.ts";
import { closeModel } from "../model/round-source.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { openStore } from "../store/open.ts";
import { loadSecret } from "../store/secrets.ts";
import { findPriceWarning, loadPrices } from "../usage/prices/price-book.ts";
import { connectModel, type PlacedModel } from "./assemble-remote.ts";
import { closeTools, mcpLabels, type StartedTool, startTools, waitForTools } from "./assemble-tools.ts";
import { type DownloadHooks, engineOptions, withExport } from "./find-export.ts";
import { startServices } from "./services.ts";

const MAX_UNWRITTEN_LOG_BYTES: number = 16 * 2 ** 20;

/** Logs synchronously, so that a run's usage is written before its client receives it. */
export function createLog(level: string): Logger {
  // A failed log write cannot be reported anywhere, and must not fail a request.
  const destination = pino
    .destination({ fd: 2, sync: true, maxLength: MAX_UNWRITTEN_LOG_BYTES })
    .on("error", () => undefined);
  return pino({ level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, destination);
}

export interface Assembly {
  readonly services: Services;
  /** Runs can start before this resolves: a tool call waits for its own sandbox. */
  toolsReady(): Promise<void>;
}

/** Chooses a device and finds the model's export for it, then loads that while the sandboxes start. */
export async function assemble(settings: LoadedSettings, hooks: DownloadHooks, log: Logger): Promise<Assembly> {
  const prices = await loadPrices(settings);
  const database = await openStore(settings);
  let tools: Map<string, StartedTool> | undefined;
  const countTokens = async (text: string): Promise<number> => (await model.tokenizer.encode([text])).length;
  async function prepare(name: string): Promise<void> {
    // An ambiguous price file throws here, before the slow model load.
    const warning = findPriceWarning(prices, name, settings.prices);
    if (warning !== undefined) log.warn(warning);
    tools ??= await startTools(settings, countTokens, (warning) => log.warn(warning));
  }
  const load = (): Promise<PlacedModel> =>
    withExport(settings, hooks, async (files, device, reason) => {
      await prepare(files.name);
      const loaded = await loadModel(files, engineOptions(settings, device));
      return { model: loaded, placement: toPlacement(device, reason, loaded.engine.facts) };
    });
  async function connect(): Promise<PlacedModel> {
    const placed = await connectModel(settings, log, await loadSecret(database, "cache"));
    await prepare(placed.model.name).catch(async (error: unknown) => {
      await closeModel(placed.model);
      throw error;
    });
    return placed;
  }
  const { model, placement } = await (settings.engine === "onnx" ? load() : connect()).catch(async (error: unknown) => {
    await Promise.all([closeTools(tools), database.close()]);
    throw error;
  });
  log.info({ placement }, describePlacement(placement));
  for (const warning of placement.warnings ?? []) log.warn(warning);

  const services = await startServices({
    ...{ model, database, prices, log, placement },
    tools: tools ?? new Map(),
    mcpLabels: mcpLabels(settings),
    containers: new Containers(settings.containers),
    limits: settings.limits,
    // A provider discounts the cached tokens of every request.
    cacheRule: settings.usage.cachedTokens ?? (settings.engine === "chat" ? "all-rounds" : "first-round"),
    settings: settings.api,
    now: () => new Date(),
    nowMs: () => performance.now(),
  });
  return { services, toolsReady: () => waitForTools(tools?.values() ?? []) };
}
