import { Command, InvalidArgumentError } from "commander";
import { readExport } from "../../audit/read-export.ts";
import { type Checks, type VerifyResult, verify, verifyDatabase } from "../../audit/verify.ts";
import { inexactText } from "../../usage/inexact.ts";
import { loadPrices } from "../../usage/prices/price-book.ts";
import { type LedgerFlags, parseSelection, type Selection, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { withPriceFlags } from "../options.ts";
import { printJson, showControls } from "../output.ts";
import { adjustmentsText, costText, totalsJson } from "../totals-text.ts";

type VerifyFlags = LedgerFlags & { readonly head?: string; readonly partial?: boolean };

/**
 * `consistent`: the entries agree with each other, and nothing vouches for some of them. `unproved`: the same, where a
 * proof was asked for.
 */
const EXIT_STATUS = { ok: 0, consistent: 0, failed: 1, unproved: 2 } as const;
type VerifyVerdict = keyof typeof EXIT_STATUS;

function digest(text: string): string {
  if (/^[0-9a-f]{64}(?:,[0-9a-f]{64})*$/i.test(text.trim())) return text.trim().toLowerCase();
  throw new InvalidArgumentError(
    "A head is 64 hexadecimal digits for each chain, joined by commas, as `verify` or a report printed it.",
  );
}

export const verifyCommand = (): Command =>
  withPriceFlags(withLedgerFlags(new Command("verify")))
    .argument("[file]", "an export, as JSONL or CSV; the database if left out")
    .option("--head <hash>", "a head noted earlier, which the chain must still hold", digest)
    .option("--partial", "allow gaps, as in an export that was made with a filter; only its own head proves it")
    .action(async (file: string | undefined, flags: VerifyFlags) => {
      const result =
        file === undefined
          ? await withLedger(flags, "untouched", async (opened) =>
              verifyDatabase(opened, await buildChecks(opened, flags)),
            )
          : await verify(readExport(file), await buildChecks(await parseSelection(flags), flags));
      const verdict = judge(result, flags, file !== undefined);
      process.exitCode = EXIT_STATUS[verdict];
      if (flags.json) printJson({ ok: process.exitCode === 0, verdict, ...result, total: totalsJson(result.total) });
      else console.log(showControls(resultText(result, verdict, flags)));
    });

/** A database is expected to have grown past a head that was noted. A file that has may have been added to. */
function judge(result: VerifyResult, { head, partial }: VerifyFlags, isFile: boolean): VerifyVerdict {
  if (result.fault !== null) return "failed";
  if (head !== undefined && result.entries > 0 && result.vouched_by_head === result.entries) return "ok";
  return partial || (isFile && head !== undefined) ? "unproved" : "consistent";
}

function vouchingText({ entries, vouched_by_head }: VerifyResult, { head, partial }: VerifyFlags): string {
  if (vouched_by_head === entries) return "The head vouches for all of them.";
  const doubt =
    head === undefined
      ? "Nothing vouches for them: whoever can write them can also rewrite their hashes."
      : `The head vouches for ${vouched_by_head} of these ${entries} entries, and nothing for the rest.`;
  if (!partial) return head === undefined ? `${doubt} Pass a head that you noted earlier with --head.` : doubt;
  return `${doubt}\nA filtered export is proved only by the head of a report with the same filter, or as a statement, by \`runtime audit check\`. The head below comes from these entries, and proves nothing about them.`;
}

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

function resultText(result: VerifyResult, verdict: VerifyVerdict, flags: VerifyFlags): string {
  const { fault, entries, missing, head, chains, export_head, total } = result;
  if (fault !== null) {
    const run = fault.run_id === null ? "" : ` (run ${fault.run_id}, round ${fault.round})`;
    const chain = fault.chain ? ` of chain ${fault.chain}` : "";
    return `FAILED${fault.sequence === null ? "" : ` at entry ${fault.sequence}${chain}${run}`}: ${fault.problem}`;
  }
  if (head === null) return `${verdict.toUpperCase()}: there are no entries.`;
  return [
    `${verdict.toUpperCase()}: ${entries} ${entries === 1 ? "entry" : "entries"}, with hashes, counts and costs that hold.`,
    vouchingText(result, flags),
    missing > 0 && `${missing} entries before and between them are not here, and nothing is proved of those.`,
    flags.prices !== undefined && `Their rates are those of ${flags.prices}.`,
    `Total of ${total.rounds} rounds: ${total.input_tokens} input tokens, ${total.output_tokens} output tokens, ${costText(total)}`,
    adjustmentsText(total),
    inexactText(total),
    missing > 0
      ? `Export's head: ${export_head}`
      : `Head (${chains.length === 1 ? `entry ${head.sequence}` : `${chains.length} chains`}): ${head.hash}`,
  ]
    .filter(Boolean)
    .join("\n");
}
