import type { KeyScope } from "../run/scope.ts";
import type { Seal } from "../run/seal.ts";
import type { ReasoningItem, ReasoningText } from "./wire.ts";

export interface ReasoningView {
  /** A summary is the reasoning itself, for clients that show nothing else. No tokens are spent on shortening it. */
  readonly mode: "raw" | "summary" | "hidden";
  /** Adds `encrypted_content`. */
  readonly seal?: Seal;
}

export const ENCRYPTED_CONTENT: string = "reasoning.encrypted_content";

export function viewOf(
  { services: { settings }, seal }: KeyScope,
  wantsSummary: boolean,
  wantsSealed: boolean,
): ReasoningView {
  const mode = settings.reasoning !== "auto" ? settings.reasoning : wantsSummary ? "summary" : "raw";
  return { mode, seal: wantsSealed || mode === "hidden" ? seal : undefined };
}

export function shownReasoning(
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
    ...(seal !== undefined && texts.length > 0 && { encrypted_content: seal.close(texts.join("\n\n")) }),
  };
}
