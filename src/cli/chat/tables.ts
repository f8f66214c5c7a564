import type { Usage, UsageRound } from "../../api/run/usage.ts";
import type { ModelResponse } from "../../index.ts";
import { totalCost, usdText } from "../../usage/money.ts";
import { type TableCell, table } from "../table.ts";
import { listChats, readChat } from "./saved.ts";

const COUNTS: readonly string[] = ["input", "cached", "output", "reasoning", "tool output"];

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

const roundCounts = (round: UsageRound): TableCell[] =>
  [round.input_tokens, round.cached_tokens, round.output_tokens, round.reasoning_tokens, round.tool_output_tokens].map(
    (count) => count ?? "?",
  );

const billedCounts = (usage: Usage): number[] => [
  usage.input_tokens,
  usage.input_tokens_details.cached_tokens,
  usage.output_tokens,
  usage.output_tokens_details.reasoning_tokens,
  sum(usage.rounds.map((round) => round.tool_output_tokens)),
];

export function roundsTable({ usage, round_details: details }: ModelResponse): string {
  if (!usage?.rounds.length) return "No tokens were used.";
  // An approved tool call is round 0, and no other round has an empty prompt.
  const first = usage.rounds[0]?.input_tokens === 0 ? 0 : 1;
  const hasSources = usage.rounds.some(({ source }) => source !== "engine");
  const rows = usage.rounds.map((round, index): TableCell[] => {
    const decodeMs = details[index]?.decode_ms;
    // The first token comes out of the prefill.
    return [
      round.kind === "compaction" ? `${first + index} summary` : first + index,
      ...roundCounts(round),
      decodeMs && round.output_tokens ? (((round.output_tokens - 1) * 1000) / decodeMs).toFixed(1) : "-",
      round.source === "unknown" ? "?" : usdText(round.cost_pico_usd),
      ...(hasSources ? [round.source] : []),
    ];
  });
  return table(
    ["round", ...COUNTS, "tokens/s", "cost", ...(hasSources ? ["source"] : [])],
    rows.length === 1 ? rows : [...rows, ["billed", ...billedCounts(usage), "", usdText(usage.cost_pico_usd)]],
  );
}

export function totalsTable(responses: readonly ModelResponse[]): string {
  const usages = responses.flatMap(({ usage }) => usage ?? []);
  const rows = usages.map((usage) => [usage.rounds.length, ...billedCounts(usage)]);
  const costs = usages.map((usage) => usage.cost_pico_usd);
  const head = ["rounds", ...COUNTS];
  const totals = head.map((_, column) => sum(rows.map((row) => row[column] ?? 0)));
  return table(
    ["answer", ...head, "cost"],
    [
      ...rows.map((row, index) => [index + 1, ...row, usdText(costs[index] ?? null)]),
      ["billed", ...totals, usdText(totalCost(costs))],
    ],
  );
}

const LISTED_CHATS: number = 20;

/** The latest saved conversations. */
export async function chatsTable(dataDir: string): Promise<string> {
  const files = (await listChats(dataDir)).slice(0, LISTED_CHATS);
  if (files.length === 0) return "No conversation has been saved.";
  const rows = files.map(async (file): Promise<TableCell[]> => {
    const chat = await readChat(file).catch(() => undefined);
    const start = chat?.exchanges[0]?.said.replace(/\s+/g, " ").slice(0, 50) ?? "";
    const changed = file.changed.toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "short" });
    return [file.id, changed, chat?.model ?? "(unreadable)", start, chat?.exchanges.length ?? ""];
  });
  return table(["id", "changed", "model", "begins", "questions"], await Promise.all(rows), 4);
}
