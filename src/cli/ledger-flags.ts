/** What the commands that read the ledger share. */
import { existsSync, realpathSync } from "node:fs";
import type { Command } from "commander";
import { RuntimeError } from "../errors.ts";
import { type LoadedSettings, loadSettings } from "../settings/load.ts";
import type { Database } from "../store/database.ts";
import { Keys, NO_KEY } from "../store/keys.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { type Filter, LedgerReader } from "../store/ledger-reader.ts";
import { openStore, sqlitePath } from "../store/open.ts";
import { type FilterText, parseFilter } from "../usage/filters.ts";
import { isTagGroup, type UsageGroup } from "../usage/groups.ts";
import { resolveZone } from "../usage/period.ts";
import { appendValue, type DataFlags, withDataFlags } from "./options.ts";

export interface LedgerFlags extends DataFlags, FilterText {
  readonly key?: string;
  readonly run?: string;
  readonly timezone: string;
  readonly prices?: string;
  readonly priceFrom?: string;
  readonly output?: string;
}

export interface Selection {
  readonly filter: Filter;
  readonly zone: string;
  readonly settings: LoadedSettings;
}

export interface OpenLedger extends Selection {
  readonly ledger: LedgerReader;
  readonly database: Database;
}

export const withLedgerFlags = (command: Command): Command =>
  withDataFlags(
    command
      .option("--since <time>", "from this day, month or time on: 2026-07-01, 2026-07, 2026-07-01T09:30")
      .option("--until <time>", "up to the end of this day or month, or up to this time")
      .option("--month <month>", "only this month: 2026-07")
      .option("--key <name>", `only this key's rounds, or "${NO_KEY}" for those without one`)
      .option("--model <model>", "only this model's rounds")
      .option("--user <id>", 'only this end user\'s rounds, or "none"; may repeat', appendValue)
      .option("--project <id>", 'only this project\'s rounds, or "none"; may repeat', appendValue)
      .option("--tag <name=value>", "only the rounds with this tag; may repeat", appendValue)
      .option("--run <id>", "only the rounds of the run with this id")
      .option("--timezone <zone>", "where days begin: Europe/Paris, local", "UTC"),
  );

export async function parseSelection(flags: LedgerFlags): Promise<Selection> {
  const { config, dataDir, databaseUrl, prices, priceFrom, key, run } = flags;
  const zone = resolveZone(flags.timezone);
  const filter: Filter = {
    ...parseFilter(flags, zone, "--"),
    keys: key === undefined ? undefined : [key === NO_KEY ? null : key],
    runIds: run === undefined ? undefined : [run],
  };
  return {
    filter,
    zone,
    settings: await loadSettings({ config, dataDir, databaseUrl, prices, priceFrom }, process.env),
  };
}

/** A tag that is neither listed in the settings nor in any entry is probably a typo. */
export async function checkTags({ ledger, settings }: OpenLedger, groups: readonly UsageGroup[]): Promise<void> {
  for (const group of groups.filter(isTagGroup)) {
    const name = group.slice("tag:".length);
    if (settings.api.tags.includes(name) || (await ledger.hasTag(name))) continue;
    const remedy = "A key of `metadata` is recorded only while the setting api.tags lists it.";
    throw new RuntimeError({ code: "not_found", problem: `No entry has the tag ${JSON.stringify(name)}.`, remedy });
  }
}

/** A --data-dir that does not exist is probably a typo, and must not be read as an empty ledger. */
export async function withDatabase<T>(settings: LoadedSettings, use: (database: Database) => Promise<T>): Promise<T> {
  const { dataDir, isDataDirGiven, databaseUrl } = settings;
  if (databaseUrl === null && isDataDirGiven && !existsSync(dataDir))
    throw new RuntimeError({
      code: "not_found",
      problem: `There is no folder ${dataDir}.`,
      remedy: "Check --data-dir.",
    });
  const database = await openStore(settings);
  return use(database).finally(() => database.close());
}

/** Writing to the database, or to a file that SQLite keeps beside it, would destroy the ledger. */
function checkOutput(output: string | undefined, location: string): void {
  if (output === undefined || !existsSync(output) || !existsSync(location)) return;
  if (!["", "-wal", "-shm"].some((ending) => realpathSync(output) === realpathSync(location) + ending)) return;
  const problem = `${output} holds the ledger itself.`;
  throw new RuntimeError({ code: "invalid_value", problem, remedy: "Give another file with --output." });
}

/** `settled` first records the open rounds of processes that have died, as the next server would. */
export async function withLedger<T>(
  flags: LedgerFlags,
  state: "settled" | "untouched",
  use: (opened: OpenLedger) => Promise<T>,
): Promise<T> {
  const selection = await parseSelection(flags);
  const { dataDir, databaseUrl } = selection.settings;
  if (state === "untouched" && databaseUrl === null && !existsSync(sqlitePath(dataDir)))
    throw new RuntimeError({
      code: "not_found",
      problem: `There is no ledger in ${dataDir}.`,
      remedy: "Check --data-dir.",
    });
  return withDatabase(selection.settings, async (database) => {
    checkOutput(flags.output, sqlitePath(dataDir));
    const ledger = new LedgerReader(database);
    // Throws for a key that does not exist and has no rounds, which is probably a typo.
    for (const name of selection.filter.keys ?? [])
      if (name !== null && (await ledger.firstTime({ keys: [name] })) === undefined)
        await new Keys(database).named(name);
    if (state === "settled") await new Ledger(database, new Lease(database)).recover();
    const { models } = selection.filter;
    if (models !== undefined && (await ledger.firstTime({ models })) === undefined) {
      const problem = `The ledger has no rounds of the model ${JSON.stringify(flags.model)}.`;
      throw new RuntimeError({ code: "not_found", problem, remedy: "`runtime usage --by model` lists the models." });
    }
    const opened = { ...selection, ledger, database };
    await checkTags(
      opened,
      Object.keys(selection.filter.tags ?? {}).map((name) => `tag:${name}` as const),
    );
    return use(opened);
  });
}
