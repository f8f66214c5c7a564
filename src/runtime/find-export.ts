import { sandboxMemoryBytes } from "../../tools/sandbox/memory.ts";
import { type Finders, onDevice } from "../engine/onnx/devices/choose.ts";
import { type Device, deviceUnavailable } from "../engine/onnx/devices/device.ts";
import type { LoadOptions } from "../engine/onnx/load.ts";
import { checkModelFits } from "../engine/onnx/memory-plan.ts";
import { RuntimeError } from "../errors.ts";
import type { LoadedSettings } from "../settings/load.ts";
import type { DeviceKind } from "../weights/choose-export.ts";
import { readHubSettings } from "../weights/hub-settings.ts";
import { type LocatedModel, locateModel, locateOnDisk } from "../weights/locate.ts";
import type { PullContext } from "../weights/pull.ts";
import { locateVocabulary, type ModelVocabulary, vocabularyOnDisk } from "../weights/vocabulary.ts";

export interface DownloadHooks extends Pick<PullContext, "onProgress"> {
  /** `device` names what the files are for, such as `cuda (NVIDIA L4)`. */
  confirmDownload?(repository: string, bytes: number, device: string): boolean | Promise<boolean>;
  /** Told, before anything is downloaded, of a GPU that needs setting up and is passed over, and of a wait for a lock. */
  onWarning?(message: string): void;
}

/** Reasons why a download did not start, none of which stands in the way of an export that is already here. */
const NOT_FETCHED: readonly string[] = ["download_declined", "hub_unreachable", "disk_full"];

const contextFor = (
  settings: LoadedSettings,
  hooks: DownloadHooks,
  device: DeviceKind,
  deviceName: string = device,
): PullContext => ({
  onProgress: hooks.onProgress,
  onWarning: hooks.onWarning,
  confirmDownload: (repository, bytes) => hooks.confirmDownload?.(repository, bytes, deviceName) ?? false,
  modelsDir: settings.modelsDir,
  precision: settings.precision ?? undefined,
  hub: readHubSettings(process.env),
  device,
});

const contextOn = (settings: LoadedSettings, hooks: DownloadHooks, device: Device): PullContext => ({
  ...contextFor(settings, hooks, device.kind, `${device.kind} (${device.name})`),
  checkSize: (size) => checkModelFits(size, engineOptions(settings, device)),
});

/**
 * Calls `use` with a device and the model's export for it. Under `auto`, a device that fails gives way to the next, and
 * so does one whose export was not fetched. From then on only exports on disk count, so nobody is asked twice.
 */
export function withExport<T>(
  settings: LoadedSettings,
  hooks: DownloadHooks,
  use: (files: LocatedModel, device: Device, reason: string) => Promise<T>,
  finders?: Finders,
): Promise<T> {
  let notFetched: RuntimeError | undefined;
  async function exportFor(device: Device): Promise<LocatedModel> {
    const context = contextOn(settings, hooks, device);
    try {
      if (notFetched === undefined) return await locateModel(settings.model, context);
    } catch (error) {
      if (!(error instanceof RuntimeError && NOT_FETCHED.includes(error.code))) throw error;
      notFetched = error;
    }
    const files = await locateOnDisk(settings.model, context);
    if (files !== undefined) return files;
    const isLastChoice = settings.device !== "auto" || device.kind === "cpu";
    throw isLastChoice ? notFetched : deviceUnavailable("Its export is not on disk.", notFetched.message);
  }
  return onDevice(
    settings.device,
    async (device, reason) => use(await exportFor(device), device, reason),
    finders,
    hooks.onWarning,
  );
}

/** Fetches an export, or checks it against the hub. A device that is named may be another machine's, and is not probed. */
export function pullExport(settings: LoadedSettings, hooks: DownloadHooks): Promise<LocatedModel> {
  const pull = (context: PullContext): Promise<LocatedModel> =>
    locateModel(settings.model, { ...context, verify: true });
  return settings.device === "auto"
    ? onDevice("auto", (device) => pull(contextOn(settings, hooks, device)), undefined, hooks.onWarning)
    : pull(contextFor(settings, hooks, settings.device));
}

/** Undefined if it has not been pulled. */
export const exportOnDisk = (settings: LoadedSettings, device: DeviceKind): Promise<LocatedModel | undefined> =>
  locateOnDisk(settings.model, contextFor(settings, {}, device));

/** For a remote engine: the tokenizer and template, without the weights. gpt-oss's are built in. */
export const findVocabulary = (settings: LoadedSettings, verify: boolean = false): Promise<ModelVocabulary> =>
  locateVocabulary(settings.model, { ...contextFor(settings, {}, "cpu"), verify });

/** Undefined if it has not been fetched. */
export const vocabularyAtHand = (settings: LoadedSettings): Promise<ModelVocabulary | undefined> =>
  vocabularyOnDisk(settings.model, contextFor(settings, {}, "cpu"));

export const engineOptions = (settings: LoadedSettings, device: Device): Omit<LoadOptions, "graphPath" | "stated"> => ({
  device,
  contextTokens: settings.context ?? undefined,
  slots: settings.slots ?? undefined,
  poolTokens: settings.cacheTokens ?? undefined,
  sandboxBytes: sandboxMemoryBytes(settings),
  threads: settings.threads,
  batching: settings.batching,
  drafting: settings.drafting,
});
