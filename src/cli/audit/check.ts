import { Command, InvalidArgumentError } from "commander";
import { readStatement } from "../../audit/read-export.ts";
import { checkStatement, type StatementCheck } from "../../audit/statement/check.ts";
import { renderStatement } from "../../audit/statement/page.ts";
import { findReceipts, readPublicKey } from "../../audit/statement/read-receipts.ts";
import { findPeriod } from "../../audit/statement/summary.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { centsText, totalCost, usdText } from "../../usage/money.ts";
import { printJson, showControls, writeOut } from "../output.ts";

const LISTED_LINES: number = 20;
const EXIT_STATUS = { ok: 0, failed: 1, unproved: 2 } as const;

interface CheckFlags {
  readonly publicKey: string;
  readonly page?: string;
  readonly json?: boolean;
}

/** A forgotten value would otherwise make a file of receipts the page, and overwrite it. */
function parsePagePath(path: string): string {
  if (/\.html?$/i.test(path)) return path;
  throw new InvalidArgumentError("Its name must end in .html.");
}

export const checkCommand = (): Command =>
  new Command("check")
    .argument("<statement>", "the .jsonl file that `runtime audit statement` wrote")
    .argument("[receipts...]", "text files that hold your receipts: one a line, or whole replies")
    .requiredOption("--public-key <file>", "the server's, from GET /v1/public-key")
    .option("--page <file>", "make the page for finance from the statement, unless the check fails", parsePagePath)
    .option("--json", "print the result as JSON")
    .action(async (path: string, receiptPaths: string[], { publicKey, page, json }: CheckFlags) => {
      const signatures = await readPublicKey(publicKey);
      const check = await checkStatement(await readStatement(path), findReceipts(receiptPaths), signatures);
      process.exitCode = EXIT_STATUS[check.verdict];
      if (page !== undefined && check.verdict !== "failed") await writeOut([renderStatement(check)], page);
      if (json) printJson(toJson(check));
      else console.log(showControls(toText(check)));
    });

const sumCosts = (items: readonly { readonly cost_pico_usd: bigint | string | null }[]): bigint =>
  totalCost(items.map(({ cost_pico_usd }) => cost_pico_usd)) ?? 0n;

const toJson = ({
  verdict,
  summary,
  findings,
  receipted,
  unreceipted,
  charges,
  otherReceipts,
}: StatementCheck): object => ({
  ok: verdict === "ok",
  verdict,
  statement: summary,
  findings,
  receipted,
  unreceipted: { cost_pico_usd: sumCosts(unreceipted), runs: unreceipted },
  adjustments: charges.adjustments.map(({ run_id, ended_at, reason, cost_pico_usd }) => ({
    run_id,
    ended_at,
    reason,
    cost_pico_usd,
  })),
  other_receipts: otherReceipts,
});

function section(heading: string, lines: readonly string[]): string[] {
  if (lines.length === 0) return [];
  const more = lines.length - LISTED_LINES;
  const shown = [
    ...lines.slice(0, LISTED_LINES),
    ...(more > 0 ? [`and ${countText(more)} more; --json lists all.`] : []),
  ];
  return [heading, ...shown.map((line) => `  ${oneLine(line)}`)];
}

/** The statement's author wrote this text, and must not be able to add a line to the verdict. */
const oneLine = (text: string): string => text.replace(/\s+/g, " ");

function toText({
  verdict,
  summary,
  findings,
  receipted,
  unreceipted,
  charges,
  otherReceipts,
}: StatementCheck): string {
  const { until, isFinal } = findPeriod(summary);
  const total = BigInt(summary.cost_pico_usd);
  const period = isFinal ? summary.month : `${summary.month}, provisional up to ${until}`;
  const subject = `Statement of ${oneLine(summary.key ?? "no key")} for ${period}: ${centsText(total)} (${usdText(total)})`;
  const problems = findings.map(({ kind, run_id, problem }) => `${kind}${run_id ? `, run ${run_id}` : ""}: ${problem}`);
  if (verdict === "failed")
    return [...section(`FAILED: ${pluralize(findings.length, "finding")}.`, problems), subject].join("\n");
  const dearestFirst = unreceipted.toSorted((a, b) => Number(b.cost_pico_usd - a.cost_pico_usd));
  return [
    verdict === "ok"
      ? "OK: every charge agrees with a receipt, and none is missing."
      : "UNPROVED: your receipts agree with the statement, but it has charges without a receipt.",
    subject,
    `With receipts: ${pluralize(receipted.rounds, "round")}, ${usdText(receipted.cost_pico_usd)}`,
    ...section(
      `Without receipts: ${pluralize(unreceipted.length, "run")}, ${usdText(sumCosts(unreceipted))}`,
      dearestFirst.map((run) => `${run.run_id} ${run.ended_at} ${run.outcome} ${usdText(run.cost_pico_usd)}`),
    ),
    ...section(
      `Credits and corrections: ${usdText(sumCosts(charges.adjustments))}`,
      charges.adjustments.map((it) => `${it.ended_at} ${usdText(it.cost_pico_usd)} ${it.reason}`),
    ),
    ...(otherReceipts > 0 ? [`Of other keys or times: ${pluralize(otherReceipts, "receipt")}`] : []),
  ].join("\n");
}
