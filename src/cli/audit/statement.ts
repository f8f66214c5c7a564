import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { issueStatement } from "../../audit/statement/issue.ts";
import { renderStatement } from "../../audit/statement/page.ts";
import { findPeriod, MONTH } from "../../audit/statement/summary.ts";
import { NO_KEY } from "../../store/keys.ts";
import { centsText } from "../../usage/money.ts";
import { type OpenLedger, withLedger } from "../ledger-flags.ts";
import { type DataFlags, withDataFlags } from "../options.ts";
import { printJson, writeOut } from "../output.ts";

interface StatementFlags extends DataFlags {
  readonly key: string;
  readonly month: string;
  readonly outputDir: string;
}

function parseMonth(text: string): string {
  if (MONTH.test(text)) return text;
  throw new InvalidArgumentError("Write it as 2026-07.");
}

export const statementCommand = (): Command =>
  withDataFlags(new Command("statement"))
    .requiredOption("--key <name>", `whose statement, or "${NO_KEY}" for the rounds without a key`)
    .requiredOption("--month <month>", "in UTC, such as 2026-07", parseMonth)
    .option("-o, --output-dir <dir>", "where to write the statement and its page", ".")
    .action(({ month, outputDir, ...flags }: StatementFlags) =>
      withLedger({ ...flags, timezone: "UTC" }, "settled", (opened) => write(opened, { ...flags, month, outputDir })),
    );

async function write(opened: OpenLedger, { key, month, outputDir, json }: StatementFlags): Promise<void> {
  const made_at = new Date().toISOString();
  const statement = await issueStatement(opened, { key: key === NO_KEY ? null : key, month, made_at });
  const { summary, total } = statement;
  const stem = join(outputDir, `statement-${key}-${month}`);
  const [file, page] = [`${stem}.jsonl`, `${stem}.html`];
  await mkdir(outputDir, { recursive: true });
  await writeOut(statement.file, file);
  await writeOut([renderStatement(statement)], page);
  if (json) return printJson({ file, page, ...summary });
  console.log(`Wrote ${file} and ${page}. Total: ${centsText(total.cost_pico_usd)}`);
  if (!findPeriod(summary).isFinal) console.log(`It is provisional, since ${month} has not ended.`);
}
