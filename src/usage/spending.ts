/** What a round takes of its key's budgets. That is its bill, unless the provider left a count out or gave a zero. */
import type { EntryContent } from "../store/entry.ts";
import { computeCharge, type Price } from "./cost.ts";

type Counts = Pick<EntryContent, "input_tokens" | "output_tokens" | "own_input_tokens" | "own_output_tokens">;

/** Our own count stands in for one that is unknown or zero. */
export function countSpentTokens(round: Counts): { input: number; output: number; isAsBilled: boolean } {
  const input = round.input_tokens || round.own_input_tokens || 0;
  const output = round.output_tokens || round.own_output_tokens || 0;
  return { input, output, isAsBilled: input === round.input_tokens && output === round.output_tokens };
}

export function computeSpending(
  round: EntryContent,
  expectedPrice: Price | undefined,
): { spent_tokens: number; spent_pico_usd: string } {
  const { input, output, isAsBilled } = countSpentTokens(round);
  const spent_tokens = input + output;
  if (isAsBilled && round.cost_pico_usd !== null) return { spent_tokens, spent_pico_usd: round.cost_pico_usd };
  const counted = { ...round, input_tokens: input, output_tokens: output };
  const expected = BigInt(computeCharge(counted, expectedPrice).cost_pico_usd ?? 0);
  const billed = BigInt(round.cost_pico_usd ?? 0);
  return { spent_tokens, spent_pico_usd: String(expected > billed ? expected : billed) };
}
