import { Command, InvalidArgumentError, Option } from "commander";
import { enterAdjustment } from "../../audit/adjustment.ts";
import { RuntimeError } from "../../errors.ts";
import { NO_KEY } from "../../store/keys.ts";
import { parseUsd, usdText } from "../../usage/money.ts";
import { withLedger } from "../ledger-flags.ts";
import { type DataFlags, withDataFlags } from "../options.ts";
import { printJson } from "../output.ts";

/** SQLite sums a key's picodollars in 64 bits, which end at $9.2 million. */
const MAX_PICO_USD: bigint = 10n ** 18n;
const MAX_REASON_CHARACTERS: number = 500;

interface AdjustFlags extends DataFlags {
  readonly key: string;
  readonly creditUsd?: bigint;
  readonly chargeUsd?: bigint;
  readonly reason: string;
}

function parseAmount(text: string): bigint {
  const picoUsd = parseUsd(text.replace(/^\$/, "")) ?? 0n;
  if (picoUsd > 0n && picoUsd <= MAX_PICO_USD) return picoUsd;
  throw new InvalidArgumentError("Write dollars above 0 and up to a million, with no sign or commas, such as 12.50.");
}

function parseReason(text: string): string {
  const reason = text.trim();
  if (reason !== "" && reason.length <= MAX_REASON_CHARACTERS && !/\p{Cc}/u.test(reason)) return reason;
  throw new InvalidArgumentError(`A reason is one line, of 1 to ${MAX_REASON_CHARACTERS} characters.`);
}

export const adjustCommand = (): Command =>
  withDataFlags(new Command("adjust"))
    .requiredOption("--key <name>", `whose bill to adjust, or "${NO_KEY}" on a server without keys`)
    .addOption(new Option("--credit-usd <dollars>", "take this off its bill").argParser(parseAmount))
    .addOption(
      new Option("--charge-usd <dollars>", "add this to its bill").argParser(parseAmount).conflicts("creditUsd"),
    )
    .requiredOption("--reason <text>", "why; its statement shows this", parseReason)
    .action(async ({ creditUsd, chargeUsd, reason, ...flags }: AdjustFlags) => {
      const costPicoUsd = creditUsd === undefined ? chargeUsd : -creditUsd;
      if (costPicoUsd === undefined)
        throw new RuntimeError({ code: "invalid_value", problem: "Give --credit-usd or --charge-usd." });
      const entry = await withLedger({ ...flags, timezone: "UTC" }, "untouched", ({ database, filter }) =>
        enterAdjustment(database, { key: filter.keys?.[0] ?? null, costPicoUsd, reason }, new Date()),
      );
      if (flags.json) printJson(entry);
      else console.log(`Entered ${usdText(costPicoUsd)} for ${flags.key}, as ${entry.run_id}.`);
    });
