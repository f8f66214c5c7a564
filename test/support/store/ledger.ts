import { verify } from "../../../src/audit/verify.ts";
import { run } from "../cli.ts";
import { newDataDir } from "../data-dir.ts";
import { fillLedger } from "./rounds.ts";

/** The `runtime` command on a data folder. */
export function commandsOn(dataDir) {
  const runtime = (...args) => run([...args, "--data-dir", dataDir]);
  return { dataDir, runtime, json: async (...args) => JSON.parse((await runtime(...args, "--json")).stdout) };
}

/** A new data folder that holds these rounds; rounds.ts makes them. */
export async function ledgerOf(rounds) {
  const dataDir = newDataDir();
  await fillLedger(dataDir, rounds);
  return commandsOn(dataDir);
}

export const verdictOf = (reader) => verify(reader.entries(), { filter: {} });

/** A running server's entries. */
export async function entriesOf({ ledger }) {
  const entries = [];
  for await (const page of ledger.entries()) entries.push(...page);
  return entries;
}
