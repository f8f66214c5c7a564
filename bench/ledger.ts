/** How fast rounds become durable, and how the commands scale. Arguments narrow it: `writes`, `postgres`, `commands`. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { measureCommands } from "./ledger/commands.ts";
import { measurePostgres } from "./ledger/postgres.ts";
import { measureWrites } from "./ledger/writes.ts";

const wanted = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "runtime-bench-"));
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}.`);
try {
  for (const [name, measure] of Object.entries({
    writes: measureWrites,
    postgres: measurePostgres,
    commands: measureCommands,
  }))
    if (wanted.length === 0 || wanted.includes(name)) await measure(folder);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
