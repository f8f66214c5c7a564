import { onDevice } from "./engine/onnx/devices/choose.ts";
import type { Device } from "./engine/onnx/devices/device.ts";
import type { LoadOptions } from "./engine/onnx/load.ts";
import { checkWeightsFit } from "./engine/onnx/memory-plan.ts";
import type { LoadedSettings } from "./settings/load.ts";
import { hubFrom } from "./weights/hub.ts";
import { type LocatedModel, locateModel } from "./weights/locate.ts";
import type { PullContext } from "./weights/pull.ts";

export type DownloadHooks = Pick<PullContext, "confirmDownload" | "onProgress">;

/** Calls `use` with a device and the model's export for it. Under `auto`, a device that fails gives way to the next. */
export function withExport<T>(
  settings: LoadedSettings,
  options: DownloadHooks & { readonly verify?: boolean },
  use: (files: LocatedModel, device: Device, reason: string) => Promise<T>,
): Promise<T> {
  return onDevice(settings.device, async (device, reason) => {
    const context = { ...options, modelsDir: settings.modelsDir, hub: hubFrom(process.env), device: device.kind };
    const files = await locateModel(settings.model, {
      ...context,
      checkSize: (bytes) => checkWeightsFit(device, bytes),
    });
    return use(files, device, reason);
  });
}

export const engineOptions = (settings: LoadedSettings, device: Device): Omit<LoadOptions, "graphPath" | "stated"> => ({
  device,
  contextTokens: settings.context ?? undefined,
  slots: settings.slots ?? undefined,
  threads: settings.threads,
});
