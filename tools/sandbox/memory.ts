/** How much of the machine's memory the sandboxes may take together. */
import { totalmem } from "node:os";

export interface MemoryLimits {
  /** For each sandbox. */
  readonly memoryMb: number;
  /** For all of a tool's sandboxes. Null or undefined for a share of the machine's memory. */
  readonly totalMemoryMb?: number | null;
}

export interface SandboxedTools {
  /** The tools that are permitted. */
  readonly tools: readonly string[];
  readonly python: MemoryLimits;
  readonly javascript: MemoryLimits;
}

const SHARES = { python: 1 / 8, javascript: 1 / 16 } as const;
/** What an interpreter takes besides the memory of the code that it runs. */
const INTERPRETER_MB: number = 256;

/** In a container, that is the container's limit. */
export const machineMemoryBytes = (): number =>
  Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);

/** Unless it is set, the budget lets one sandbox use all of its `memoryMb`, however small the machine is. */
export function memoryBudgetBytes(
  tool: keyof typeof SHARES,
  { memoryMb, totalMemoryMb }: MemoryLimits,
  machineBytes: number = machineMemoryBytes(),
): number {
  if (typeof totalMemoryMb === "number") return totalMemoryMb * 2 ** 20;
  return Math.max(Math.floor(machineBytes * SHARES[tool]), (memoryMb + INTERPRETER_MB) * 2 ** 20);
}

/** The bytes that the sandboxes of all permitted tools may take, spare and resting ones included. */
export function sandboxMemoryBytes(settings: SandboxedTools, machineBytes: number = machineMemoryBytes()): number {
  const hosts = settings.tools.map((tool) => (tool === "shell" ? "python" : tool));
  const permitted = (["python", "javascript"] as const).filter((tool) => hosts.includes(tool));
  return permitted.reduce((bytes, tool) => bytes + memoryBudgetBytes(tool, settings[tool], machineBytes), 0);
}
