import { cpus, release } from "node:os";
import { errorMessage } from "../../../errors.ts";
import { Ort, type Pointer } from "../c-api.ts";
import { correctAttentionShader } from "./attention-shader.ts";
import { type Device, deviceUnavailable, hostMemoryBytes } from "./device.ts";
import { tryProvider } from "./try-provider.ts";
import { type Adapter, vulkanAdapters } from "./vulkan.ts";

/** WebGPU's order of preference when it is asked for high performance. */
const PREFERENCE: readonly Adapter["type"][] = ["discrete", "integrated", "virtual", "other", "software"];
/** About the share of a Mac's memory that Metal lets one process keep on the GPU. */
const METAL_SHARE: number = 2 / 3;
/** onnxruntime puts its own source line and the failed condition before this. */
const REJECTION: RegExp = /Failed to get a WebGPU (?:adapter|device).*?(?=\.?$)/;

/** WebGPU takes its adapter at this moment, and may reject one that Vulkan lists. */
export function appendWebGpu(ort: Ort, _env: Pointer, sessionOptions: Pointer, capture: boolean): void {
  correctAttentionShader();
  const [keys, values] = [
    ["powerPreference", "enableGraphCapture"],
    ["high-performance", capture ? "1" : "0"],
  ];
  try {
    ort.call("SessionOptionsAppendExecutionProvider", sessionOptions, "WebGPU", keys, values, keys.length);
  } catch (error) {
    const reason = REJECTION.exec(errorMessage(error))?.[0] ?? errorMessage(error);
    throw deviceUnavailable(
      `WebGPU cannot use this GPU (${reason}).`,
      "Update your GPU's driver, or use another --device.",
    );
  }
}

export function bestAdapter(adapters: readonly Adapter[]): Device {
  const [best] = adapters.toSorted((a, b) => PREFERENCE.indexOf(a.type) - PREFERENCE.indexOf(b.type));
  if (best === undefined) throw deviceUnavailable("No Vulkan driver finds a GPU.", "Install your GPU's Vulkan driver.");
  const { name, type, memoryBytes, driverVersion } = best;
  return { kind: "webgpu", name, isSoftware: type === "software", memoryBytes, versions: `driver ${driverVersion}` };
}

function findAdapter(): Device {
  if (process.platform === "darwin") {
    return {
      kind: "webgpu",
      name: cpus()[0]?.model ?? "Metal",
      isSoftware: false,
      memoryBytes: hostMemoryBytes() * METAL_SHARE,
      versions: `Darwin ${release()}`,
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

export function findWebGpu(): Device {
  const device = findAdapter();
  const ort = new Ort();
  tryProvider(ort, appendWebGpu);
  return { ...device, versions: `${device.versions}, onnxruntime ${ort.version}` };
}
