import type { Alternative, ScoredText } from "../../model/logprobs.ts";

export interface WireLogprob extends Alternative {
  readonly top_logprobs: readonly Alternative[];
}

export const toWireLogprobs = ({ logprobs = [] }: ScoredText): WireLogprob[] =>
  logprobs.map(({ top, ...token }) => ({ ...token, top_logprobs: top }));
