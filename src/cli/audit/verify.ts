import { Command, InvalidArgumentError } from "commander";
import { readExport } from "../../audit/read-export.ts";
import { type Checks, type VerifyResult, verify, verifyDatabase } from "../../audit/verify.ts";
import { inexactText } from "../../usage/inexact.ts";
import { loadPrices } from "../../usage/prices/price-book.ts";
import { type LedgerFlags, parseSelection, type Selection, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { withPriceFlags } from "../options.ts";
import { printJson, showControls } from "../output.ts";
import { costText, totalsJson } from "../totals-text.ts";

type VerifyFlags = LedgerFlags & { readonly head?: string; readonly partial?: boolean };

function digest(text: string): string {
  if (/^[0-9a-f]{64}(?:,[0-9a-f]{64})*$/i.test(text.trim())) return text.trim().toLowerCase();
  throw new InvalidArgumentError(
    "A head is 64 hexadecimal digits for each chain, joined by commas, as an earlier `verify` printed it.",
  );
}

export const verifyCommand = (): Command =>
  withPriceFlags(withLedgerFlags(new Command("verify")))
    .argument("[file]", "an export, as JSONL or CSV; the database if left out")
    .option("--head <hash>", "a head noted earlier, which the chain must still hold", digest)
    .option("--partial", "allow gaps, as in an export that was made with a filter")
    .action(async (file: string | undefined, flags: VerifyFlags) => {
      const verdict =
        file === undefined
          ? await withLedger(flags, "untouched", async (opened) =>
              verifyDatabase(opened, await buildChecks(opened, flags)),
            )
          : await verify(readExport(file), await buildChecks(await parseSelection(flags), flags));
      if (verdict.fault !== null) process.exitCode = 1;
      if (flags.json) printJson({ ok: verdict.fault === null, ...verdict, total: totalsJson(verdict.total) });
      else console.log(showControls(resultText(verdict, flags)));
    });

/** Rates are checked only if a price flag is given: old rounds may predate the configured prices. */
const buildChecks = async (
  { filter, settings }: Selection,
  { head, partial, prices, priceFrom }: VerifyFlags,
): Promise<Checks> => ({
  filter,
  head,
  allowsGaps: partial === true,
  prices: (prices ?? priceFrom) === undefined ? undefined : await loadPrices(settings),
});

function resultText(
  { fault, entries, missing, head, chains, vouched_by_head, total }: VerifyResult,
  flags: VerifyFlags,
): string {
  if (fault !== null) {
    const run = fault.run_id === null ? "" : ` (run ${fault.run_id}, round ${fault.round})`;
    const chain = fault.chain ? ` of chain ${fault.chain}` : "";
    return `FAILED${fault.sequence === null ? "" : ` at entry ${fault.sequence}${chain}${run}`}: ${fault.problem}`;
  }
  if (head === null) return "OK: there are no entries.";
  return [
    `OK: ${entries} ${entries === 1 ? "entry" : "entries"}, with hashes, counts and costs that hold.`,
    missing > 0 && `${missing} entries before and between them are not here, and nothing is proved of those.`,
    flags.prices !== undefined && `Their rates are those of ${flags.prices}.`,
    flags.head !== undefined &&
      `The chain holds the head that was noted, which vouches for ${vouched_by_head} of these ${entries} entries.`,
    `Total of ${total.rounds} rounds: ${total.input_tokens} input tokens, ${total.output_tokens} output tokens, ${costText(total)}`,
    inexactText(total),
    `Head (${chains.length === 1 ? `entry ${head.sequence}` : `${chains.length} chains`}): ${head.hash}`,
  ]
    .filter(Boolean)
    .join("\n");
}
