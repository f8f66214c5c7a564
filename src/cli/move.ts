import { existsSync } from "node:fs";
import { Command } from "commander";
import { verifyDatabase } from "../audit/verify.ts";
import { RuntimeError } from "../errors.ts";
import { loadSettings } from "../settings/load.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { openDatabase, sqlitePath } from "../store/open.ts";
import { openPostgres } from "../store/postgres/database.ts";
import { move } from "../store/postgres/move.ts";
import { type DataFlags, withDataFlags } from "./options.ts";
import { printJson, showControls } from "./output.ts";

export const moveCommand = (): Command =>
  withDataFlags(new Command("move")).action(async ({ json, ...given }: DataFlags) => {
    const { dataDir, databaseUrl, postgres } = await loadSettings(given, process.env);
    if (databaseUrl === null) {
      const remedy = "Name it with --database-url or RUNTIME_DATABASE_URL.";
      throw new RuntimeError({ code: "invalid_setting", problem: "There is no database to move to.", remedy });
    }
    if (!existsSync(sqlitePath(dataDir))) {
      const problem = `There is no database in ${dataDir}.`;
      throw new RuntimeError({ code: "not_found", problem, remedy: "Check --data-dir." });
    }
    const target = await openPostgres(databaseUrl, postgres);
    try {
      const source = await openDatabase(dataDir);
      const [moved, head] = await move(source, target)
        .then(async (counts) => [counts, await new LedgerReader(source).head()] as const)
        .finally(() => source.close());
      const checks = { filter: {}, allowsGaps: false, head: head?.hash, prices: undefined };
      const { fault } = await verifyDatabase({ ledger: new LedgerReader(target), database: target }, checks);
      if (fault !== null) process.exitCode = 1;
      if (json) return printJson({ ok: fault === null, moved, head, fault });
      const { ledger, keys, responses, conversations, files } = moved;
      const counts = Object.entries({ entries: ledger, keys, responses, conversations, files });
      console.log(`Copied to ${target.location}: ${counts.map(([name, count]) => `${name} ${count}`).join(", ")}.`);
      if (fault !== null) {
        const where = fault.sequence === null ? "" : `, at entry ${fault.sequence}`;
        console.log(showControls(`The ledger FAILS there${where}: ${fault.problem}`));
      } else if (head !== null) console.log(`The ledger verifies there, with the same head: ${head.hash}`);
      console.log(`${source.location} is still there. What is written to it from now on stays behind.`);
    } finally {
      await target.close();
    }
  });
