/** The cost of writing, signing and reading rounds. Arguments narrow it: `writes`, `signing`, `postgres`, `commands`. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { measureCommands } from "./ledger/commands.ts";
import { measurePostgres } from "./ledger/postgres.ts";
import { measureSigning } from "./ledger/signing.ts";
import { measureWrites } from "./ledger/writes.ts";

const wanted = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "runtime-bench-"));
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}.`);
try {
  for (const [name, measure] of Object.entries({
    writes: measureWrites,
    signing: measureSigning,
    postgres: measurePostgres,
    commands: measureCommands,
  }))
    if (wanted.length === 0 || wanted.includes(name)) await measure(folder);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
