/** Rebuilds a round's whole prompt from a run's rounds. The console bundles this file, so it imports only types. */
import type { WireRound, WireSpan } from "./wire.ts";

/** The spans that the prompt of `rounds[index]` has from earlier rounds. Its own `prompt` follows them. */
export function findKeptSpans(rounds: readonly WireRound[], index: number): WireSpan[] {
  const context: WireSpan[] = [];
  for (const [at, { text }] of rounds.slice(0, index + 1).entries()) {
    if (text === null) continue;
    context.splice(text.kept_spans);
    if (at < index) for (const span of [...text.prompt, ...text.output]) context.push(span);
  }
  return context;
}
