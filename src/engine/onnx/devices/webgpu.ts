import { cpus } from "node:os";
import type { Ort, Pointer } from "../c-api.ts";
import { type Device, deviceUnavailable, hostMemoryBytes } from "./device.ts";
import { type Adapter, vulkanAdapters } from "./vulkan.ts";

/** WebGPU's order of preference when it is asked for high performance. */
const PREFERENCE: readonly Adapter["type"][] = ["discrete", "integrated", "virtual", "other", "software"];
/** About the share of a Mac's memory that Metal lets one process keep on the GPU. */
const METAL_SHARE: number = 2 / 3;

export function appendWebGpu(ort: Ort, _env: Pointer, sessionOptions: Pointer, capture: boolean): void {
  const [keys, values] = [
    ["powerPreference", "enableGraphCapture"],
    ["high-performance", capture ? "1" : "0"],
  ];
  ort.call("SessionOptionsAppendExecutionProvider", sessionOptions, "WebGPU", keys, values, keys.length);
}

export function bestAdapter(adapters: readonly Adapter[]): Device {
  const [best] = adapters.toSorted((a, b) => PREFERENCE.indexOf(a.type) - PREFERENCE.indexOf(b.type));
  if (best === undefined) throw deviceUnavailable("No Vulkan driver finds a GPU.", "Install your GPU's Vulkan driver.");
  return { kind: "webgpu", name: best.name, isSoftware: best.type === "software", memoryBytes: best.memoryBytes };
}

export function findWebGpu(): Device {
  if (process.platform === "darwin") {
    return {
      kind: "webgpu",
      name: cpus()[0]?.model ?? "Metal",
      isSoftware: false,
      memoryBytes: hostMemoryBytes() * METAL_SHARE,
    };
  }
  let adapters: Adapter[];
  try {
    adapters = vulkanAdapters();
  } catch {
    throw deviceUnavailable("There is no Vulkan loader (libvulkan1 on Debian).", "Install it, and your GPU's driver.");
  }
  const device = bestAdapter(adapters);
  // Should WebGPU reject the hardware, it must fail rather than go on to a software driver that is installed beside it.
  if (!device.isSoftware) process.env.VK_LOADER_DRIVERS_DISABLE ??= "*lvp*,*swiftshader*";
  return device;
}
