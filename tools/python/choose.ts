import { findEmbedded } from "./embedded.ts";
import { findNative } from "./native.ts";
import type { PythonSettings, SandboxKind } from "./settings.ts";

export interface ChosenSandbox extends SandboxKind {
  /** Undefined where the native sandbox is used. */
  readonly whyEmbedded?: string;
}

export async function chooseSandbox(settings: PythonSettings, closing: AbortSignal): Promise<ChosenSandbox> {
  if (settings.sandbox === "embedded") {
    const whyEmbedded = "python.sandbox asks for it. Set that to auto to use the machine's Python where it can be.";
    return { ...findEmbedded(settings, closing), whyEmbedded };
  }
  try {
    return await findNative(settings, closing);
  } catch (error) {
    closing.throwIfAborted();
    const whyEmbedded = `The native sandbox cannot be used. ${(error as Error).message}`;
    if (settings.sandbox === "native") throw new Error(`${whyEmbedded} Or set python.sandbox to auto or embedded.`);
    return { ...findEmbedded(settings, closing), whyEmbedded };
  }
}
