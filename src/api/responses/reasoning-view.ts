import type { KeyScope } from "../run/scope.ts";
import type { Seal } from "../run/seal.ts";
import type { ReasoningItem, ReasoningText } from "./wire.ts";

export interface ReasoningView {
  /** `summary` sends the full reasoning as a summary, for clients that display only summaries. */
  readonly mode: "raw" | "summary" | "hidden";
  /** Adds `encrypted_content`. */
  readonly seal?: Seal;
}

export const ENCRYPTED_CONTENT: string = "reasoning.encrypted_content";

export function chooseView({ services, seal }: KeyScope, wantsSummary: boolean, wantsSealed: boolean): ReasoningView {
  const { reasoning } = services.settings;
  const mode = reasoning !== "auto" ? reasoning : wantsSummary ? "summary" : "raw";
  return { mode, seal: wantsSealed || mode === "hidden" ? seal : undefined };
}

export const hiddenView = ({ seal }: KeyScope): ReasoningView => ({ mode: "hidden", seal });

export function toWireReasoning(
  { id, status, content }: Pick<ReasoningItem, "id" | "status"> & { readonly content: readonly ReasoningText[] },
  { mode, seal }: ReasoningView,
): ReasoningItem {
  const texts = content.map(({ text }) => text);
  return {
    type: "reasoning",
    id,
    status,
    summary: mode === "summary" ? texts.map((text) => ({ type: "summary_text", text })) : [],
    content: mode === "raw" ? [...content] : [],
    ...(seal !== undefined && texts.length > 0 && { encrypted_content: seal.encrypt(texts.join("\n\n")) }),
  };
}
