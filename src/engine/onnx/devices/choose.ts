import { cpus } from "node:os";
import { RuntimeError } from "../../../errors.ts";
import { DEVICE_KINDS, type DeviceKind } from "../../../weights/choose-export.ts";
import { disableTelemetry } from "../c-api.ts";
import { findCuda } from "./cuda.ts";
import { type Device, deviceUnavailable, hostMemoryBytes, SetupNeeded } from "./device.ts";
import { proveDevice } from "./prove-device.ts";
import { findWebGpu } from "./webgpu.ts";

/** Each one throws, with the remedy, when its device cannot be used. */
export type Finders = Readonly<Record<DeviceKind, () => Device>>;

const FINDERS: Finders = {
  cuda: findCuda,
  webgpu: findWebGpu,
  cpu: () => ({ kind: "cpu", name: cpus()[0]?.model ?? "CPU", isSoftware: false, memoryBytes: hostMemoryBytes() }),
};

/** Failures that another device may not have. */
const DEVICE_FAULTS: readonly string[] = ["device_unavailable", "out_of_memory", "model_unsupported"];

async function proven(device: Device): Promise<Device> {
  if (device.versions !== undefined) await proveDevice(device);
  return device;
}

/**
 * Calls `use` with the device that was asked for, which is never replaced. For `auto`, tries CUDA, a hardware WebGPU
 * adapter and the CPU in turn. `reason` says why it came to this one. `warn` hears at once of a GPU that is passed
 * over for want of a step that the user can take.
 */
export async function onDevice<T>(
  wanted: DeviceKind | "auto",
  use: (device: Device, reason: string) => Promise<T>,
  finders: Finders = FINDERS,
  warn?: (message: string) => void,
): Promise<T> {
  disableTelemetry();
  if (wanted !== "auto") return use(await proven(finders[wanted]()), "It was asked for.");
  const passedOver: string[] = [];
  const reason = (): string => passedOver.join("\n") || "It is the first choice.";
  for (const kind of DEVICE_KINDS.filter((it) => it !== "cpu")) {
    try {
      const device = finders[kind]();
      if (device.isSoftware)
        throw deviceUnavailable(`${device.name} is a software driver.`, "Install your GPU's driver.");
      return await use(await proven(device), reason());
    } catch (error) {
      if (!(error instanceof RuntimeError && DEVICE_FAULTS.includes(error.code))) throw error;
      if (error instanceof SetupNeeded) warn?.(error.message);
      passedOver.push(`Not ${kind}: ${error.message}`);
    }
  }
  return use(finders.cpu(), reason());
}
