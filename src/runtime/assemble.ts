import { type Logger, pino } from "pino";
import { Containers } from "../agent/containers.ts";
import type { Services } from "../api/run/scope.ts";
import { RuntimeError } from "../errors.ts";
import { closeModel } from "../model/round-source.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { listModels } from "../settings/models.ts";
import { openStore } from "../store/open.ts";
import { loadSecret } from "../store/secrets.ts";
import { findPriceWarning, loadPrices, type PriceBook } from "../usage/prices/price-book.ts";
import { loadLocalModel, logPlacement, OnDemandModels } from "./assemble-local.ts";
import { connectModel, type PlacedModel } from "./assemble-remote.ts";
import { closeTools, listToolKeys, mcpLabels, type StartedTool, startTools, waitForTools } from "./assemble-tools.ts";
import type { DownloadHooks } from "./find-export.ts";
import { loadServedPrices } from "./served-prices.ts";
import { type ModelParts, startServices } from "./services.ts";
import { startTracing } from "./start-tracing.ts";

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
  /** Reads the price files again. If one is refused, this rejects, and the earlier prices all stay. */
  reloadPrices(): Promise<void>;
}

/** Finds, and loads or connects to, each model, while the sandboxes start. */
export async function assemble(settings: LoadedSettings, hooks: DownloadHooks, log: Logger): Promise<Assembly> {
  const wanted = listModels(settings, process.env);
  // A price file that cannot be read is refused before any download.
  for (const each of wanted) await loadPrices(each);
  const database = await openStore(settings);
  const models: ModelParts[] = [];
  const settingsByName = new Map<string, LoadedSettings>();
  let tools: Map<string, StartedTool> | undefined;

  const countTokens = async (text: string): Promise<number> =>
    (await (models[0] as ModelParts).model.tokenizer.encode([text])).length;
  async function beforeLoad(own: LoadedSettings, name: string): Promise<void> {
    // An ambiguous price file throws here, before the slow model load.
    findPriceWarning(await loadPrices(own), name, own.prices);
    tools ??= await startTools(settings, countTokens, (warning) => log.warn(warning));
  }
  const isOnDemand = Object.keys(settings.models).length > 0;
  const onDemand = new OnDemandModels(hooks, log, wanted.filter(({ engine }) => engine === "onnx").length);
  async function place(own: LoadedSettings): Promise<PlacedModel> {
    if (own.engine === "onnx" && isOnDemand) return onDemand.prepare(own);
    const placed =
      own.engine === "onnx"
        ? await loadLocalModel(own, hooks, (name) => beforeLoad(own, name))
        : await connectModel(own, log, await loadSecret(database, "cache"));
    logPlacement(isOnDemand ? log.child({ model: placed.model.name }) : log, placed.placement);
    return placed;
  }
  async function prepareAll(): Promise<(model: string) => PriceBook> {
    for (const own of wanted) {
      const placed = await place(own);
      // A provider discounts the cached tokens of every request.
      const cacheRule = own.usage.cachedTokens ?? (own.engine === "chat" ? "all-rounds" : "first-round");
      models.push({ ...placed, cacheRule, names: own.names });
      if (settingsByName.has(placed.model.name)) throw servedTwice(placed.model.name);
      settingsByName.set(placed.model.name, own);
    }
    tools ??= await startTools(settings, countTokens, (warning) => log.warn(warning));
    return loadServedPrices(settingsByName, log);
  }
  const pricesFor = await prepareAll().catch(async (error: unknown) => {
    await Promise.all([closeTools(tools), database.close(), ...models.map(({ model }) => closeModel(model))]);
    throw error;
  });

  const services = await startServices({
    ...{ models, database, pricesFor, log },
    tools: tools ?? new Map(),
    mcpLabels: mcpLabels(settings),
    tracer: await startTracing(log),
    toolKeys: listToolKeys(settings),
    containers: new Containers(settings.containers),
    storeSettings: settings,
    limits: settings.limits,
    settings: settings.api,
    now: () => new Date(),
    nowMs: () => performance.now(),
  });
  return {
    services,
    toolsReady: () => waitForTools(tools?.values() ?? []),
    reloadPrices: async () => services.meter.setPrices(await loadServedPrices(settingsByName, log)),
  };
}

const servedTwice = (name: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_setting",
    problem: `Two entries of the models setting are both served as ${name}.`,
    remedy: "Keep one, and give it further names with `names`.",
  });
