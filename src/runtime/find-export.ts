import { sandboxMemoryBytes } from "../../tools/sandbox/memory.ts";
import { type Finders, onDevice } from "../engine/onnx/devices/choose.ts";
import { type Device, deviceUnavailable } from "../engine/onnx/devices/device.ts";
import { buildKernels, type Kernels } from "../engine/onnx/kernels/build.ts";
import { requireKernels } from "../engine/onnx/kernels/check-graph.ts";
import type { LoadOptions } from "../engine/onnx/load-options.ts";
import { checkModelFits } from "../engine/onnx/memory/memory-plan.ts";
import { describeMissingKernels } from "../engine/onnx/placement.ts";
import { RuntimeError } from "../errors.ts";
import type { LoadedSettings } from "../settings/load.ts";
import type { DeviceKind } from "../weights/choose-export.ts";
import { readHubSettings } from "../weights/hub-settings.ts";
import { type LocatedModel, locateModel, locateOnDisk } from "../weights/locate.ts";
import type { ModelSize } from "../weights/model-size.ts";
import type { PullContext } from "../weights/pull.ts";
import { locateVocabulary, type ModelVocabulary, vocabularyOnDisk } from "../weights/vocabulary.ts";

export interface DownloadHooks extends Pick<PullContext, "onProgress"> {
  /** `device` names what the files are for, such as `cuda (NVIDIA L4)`. */
  confirmDownload?(repository: string, bytes: number, device: string): boolean | Promise<boolean>;
  /** Called before any download, if a GPU or the kernels need setting up, or another process holds the lock. */
  onWarning?(message: string): void;
}

/** Errors after which an export that is already on disk can still be used. */
const NOT_FETCHED: readonly string[] = ["download_declined", "hub_unreachable", "disk_full"];

const pullContext = (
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

/** Builds the kernels on first use. Undefined for a device other than the CPU. */
export async function findKernels(settings: LoadedSettings, device: DeviceKind): Promise<Kernels | undefined> {
  if (device !== "cpu") return undefined;
  return settings.kernels ? buildKernels() : { whyNot: "The kernels setting is off." };
}

const withKernels = async (settings: LoadedSettings, device: Device): Promise<Device> => ({
  ...device,
  kernels: await findKernels(settings, device.kind),
});

/** For a device that is not probed. */
const contextByKind = async (
  settings: LoadedSettings,
  hooks: DownloadHooks,
  device: DeviceKind,
): Promise<PullContext> => ({
  ...pullContext(settings, hooks, device),
  hasKernels: (await findKernels(settings, device))?.path !== undefined,
});

function deviceContext(settings: LoadedSettings, hooks: DownloadHooks, device: Device): PullContext {
  const whyNoKernels = device.kernels?.whyNot;
  function checkSize(size: ModelSize): void {
    if (size.graph !== undefined) requireKernels(size.graph, device);
    // Warn before the download, and before an out-of-memory refusal that the kernels might have avoided.
    if (whyNoKernels !== undefined && settings.kernels && size.graph?.nodes.some(({ op }) => op === "QMoE"))
      hooks.onWarning?.(describeMissingKernels(whyNoKernels));
    checkModelFits(size, engineOptions(settings, device));
  }
  return {
    ...pullContext(settings, hooks, device.kind, `${device.kind} (${device.name})`),
    hasKernels: device.kernels?.path !== undefined,
    checkSize,
  };
}

/**
 * Calls `use` with a device and the model's export for it. Under `auto`, it falls back to the next device if one fails
 * or its export was not fetched. After that, only exports on disk are considered, so the user is not asked twice.
 */
export function withExport<T>(
  settings: LoadedSettings,
  hooks: DownloadHooks,
  use: (files: LocatedModel, device: Device, reason: string) => Promise<T>,
  finders?: Finders,
): Promise<T> {
  let notFetched: RuntimeError | undefined;
  async function exportFor(device: Device): Promise<LocatedModel> {
    const context = deviceContext(settings, hooks, device);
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
    async (found, reason) => {
      const device = await withKernels(settings, found);
      return use(await exportFor(device), device, reason);
    },
    finders,
    hooks.onWarning,
  );
}

/** Fetches an export, or checks it against the hub. A named device may be another machine's, so it is not probed. */
export async function pullExport(settings: LoadedSettings, hooks: DownloadHooks): Promise<LocatedModel> {
  const pull = (context: PullContext): Promise<LocatedModel> =>
    locateModel(settings.model, { ...context, verify: true });
  if (settings.device !== "auto") return pull(await contextByKind(settings, hooks, settings.device));
  const pullOn = async (device: Device): Promise<LocatedModel> =>
    pull(deviceContext(settings, hooks, await withKernels(settings, device)));
  return onDevice("auto", pullOn, undefined, hooks.onWarning);
}

/** Undefined if it has not been pulled. */
export const findLocalExport = async (
  settings: LoadedSettings,
  device: DeviceKind,
): Promise<LocatedModel | undefined> => locateOnDisk(settings.model, await contextByKind(settings, {}, device));

/** For a remote engine: the tokenizer and template, without the weights. gpt-oss's are built in. */
export const findVocabulary = (settings: LoadedSettings, verify: boolean = false): Promise<ModelVocabulary> =>
  locateVocabulary(settings.model, { ...pullContext(settings, {}, "cpu"), verify });

/** Undefined if it has not been fetched. */
export const findLocalVocabulary = (settings: LoadedSettings): Promise<ModelVocabulary | undefined> =>
  vocabularyOnDisk(settings.model, pullContext(settings, {}, "cpu"));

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
