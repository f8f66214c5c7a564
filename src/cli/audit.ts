import { Command } from "commander";
import { countsCommand } from "./audit/counts.ts";
import { exportCommand } from "./audit/export.ts";
import { reconcileCommand } from "./audit/reconcile.ts";
import { reportCommand } from "./audit/report.ts";
import { repriceCommand } from "./audit/reprice.ts";
import { verifyCommand } from "./audit/verify.ts";

export function auditCommand(): Command {
  const audit = new Command("audit").description("check, export and examine the ledger");
  for (const command of [verifyCommand, exportCommand, repriceCommand, reconcileCommand, countsCommand, reportCommand])
    audit.addCommand(command());
  return audit;
}
