import { DateTime } from "luxon";
import { describeCost, describeStatus } from "../../api/runs/labels.ts";
import type { ListedRun } from "../../api/runs/wire.ts";
import { NO_KEY } from "../../store/keys.ts";
import { usdText } from "../../usage/money.ts";
import { showControls } from "../output.ts";
import { table } from "../table.ts";

const TITLE_CHARACTERS: number = 40;

function describeRow({ title, status, repairs }: ListedRun): string {
  const characters = [...(title ?? "(not stored)")];
  const shortened = characters.slice(0, TITLE_CHARACTERS).join("") + (characters.length > TITLE_CHARACTERS ? "…" : "");
  const flags = [status !== "completed" && `[${describeStatus({ status })}]`, repairs.length > 0 && "[repaired]"];
  return [...flags, showControls(shortened)].filter(Boolean).join(" ");
}

/** The input comes last and is not padded, so that wide characters cannot shift the figures. */
export function formatRunList(runs: readonly ListedRun[], zone: string): string {
  const hasKeys = runs.some(({ key }) => key !== null);
  const names = ["run", `started (${zone})`, ...(hasKeys ? ["key"] : []), "model"];
  const rows = runs.map(({ id, started_at, key, model, usage }) => [
    ...[id, DateTime.fromISO(started_at, { zone }).toFormat("yyyy-MM-dd HH:mm:ss", { locale: "en-US" })],
    ...(hasKeys ? [key ?? NO_KEY] : []),
    ...[model, usage.rounds, usage.input_tokens + usage.output_tokens, describeCost(usage, usdText)],
  ]);
  const lastColumn = ["input", ...runs.map(describeRow)];
  return table([...names, "rounds", "tokens", "cost"], rows, names.length)
    .split("\n")
    .map((line, index) => `${line}  ${lastColumn[index]}`)
    .join("\n");
}
