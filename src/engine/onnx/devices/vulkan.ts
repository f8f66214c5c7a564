/** onnxruntime does not say which adapter WebGPU has, or how much memory, so Vulkan is asked directly. */
import koffi from "koffi";
import { loadLibrary } from "../native-library.ts";
import { textIn } from "./device.ts";

export interface Adapter {
  readonly name: string;
  readonly type: (typeof TYPES)[number];
  readonly memoryBytes: number;
  /** In its maker's own encoding. */
  readonly driverVersion: number;
}

/** In the order of VkPhysicalDeviceType. */
const TYPES = ["other", "integrated", "discrete", "virtual", "software"] as const;

/** Structure types, sizes and offsets of vulkan_core.h, on 64-bit machines. */
const APPLICATION = { type: 0, bytes: 48, apiVersion: 44 } as const;
const INSTANCE = { type: 1, bytes: 64, application: 24 } as const;
const PROPERTIES = { bytes: 824, driverVersion: 4, deviceType: 16, name: 20 } as const;
const MEMORY = { type: 1000059006, bytes: 536, next: 8, heapCount: 276, heaps: 280, heapBytes: 16 } as const;
const BUDGET = { type: 1000237000, bytes: 272, budgets: 16 } as const;
const VULKAN_1_1: number = 0x401000;
const DEVICE_LOCAL: number = 1;
const MAX_ADAPTERS: number = 32;

function structure({ type, bytes }: { type: number; bytes: number }): Buffer {
  const buffer = Buffer.from(new ArrayBuffer(bytes));
  buffer.writeUInt32LE(type);
  return buffer;
}

/** Throws if there is no Vulkan loader. With a loader but no driver, the list is empty. */
export function vulkanAdapters(): Adapter[] {
  const vulkan = loadLibrary(process.platform === "win32" ? "vulkan-1.dll" : "libvulkan.so.1");
  const call = (name: string, ...pointers: unknown[]): number =>
    vulkan.func(
      name,
      "int",
      pointers.map(() => "void *"),
    )(...pointers);

  const describe = (adapter: bigint): Adapter => {
    const [properties, memory, budget] = [Buffer.alloc(PROPERTIES.bytes), structure(MEMORY), structure(BUDGET)];
    memory.writeBigUInt64LE(koffi.address(budget.buffer), MEMORY.next);
    call("vkGetPhysicalDeviceProperties", adapter, properties);
    call("vkGetPhysicalDeviceMemoryProperties2", adapter, memory);
    const heaps = Array.from({ length: memory.readUInt32LE(MEMORY.heapCount) }, (_, heap) => {
      const at = MEMORY.heaps + heap * MEMORY.heapBytes;
      // A driver that keeps no budget leaves it zero, and the heap's size must do.
      const bytes = budget.readBigUInt64LE(BUDGET.budgets + heap * 8) || memory.readBigUInt64LE(at);
      return memory.readUInt32LE(at + 8) & DEVICE_LOCAL ? Number(bytes) : 0;
    });
    const type = TYPES[properties.readUInt32LE(PROPERTIES.deviceType)] ?? "other";
    const driverVersion = properties.readUInt32LE(PROPERTIES.driverVersion);
    return { name: textIn(properties.subarray(PROPERTIES.name)), type, memoryBytes: Math.max(...heaps), driverVersion };
  };

  const [application, request, instance] = [structure(APPLICATION), structure(INSTANCE), new BigUint64Array(1)];
  application.writeUInt32LE(VULKAN_1_1, APPLICATION.apiVersion);
  request.writeBigUInt64LE(koffi.address(application.buffer), INSTANCE.application);
  if (call("vkCreateInstance", request, null, instance) !== 0) return [];
  try {
    const [count, adapters] = [Uint32Array.of(MAX_ADAPTERS), new BigUint64Array(MAX_ADAPTERS)];
    if (call("vkEnumeratePhysicalDevices", instance[0], count, adapters) < 0) return [];
    return [...adapters.subarray(0, count[0])].map(describe);
  } finally {
    call("vkDestroyInstance", instance[0], null);
  }
}
