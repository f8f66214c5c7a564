import { Command, InvalidArgumentError, Option } from "commander";
import { loadSettings } from "../settings/load.ts";
import { purgeDeleted } from "../store/history/purge.ts";
import { eraseStoredData } from "../store/history/removal.ts";
import { formatMb, KeyStorage, type StorageUse } from "../store/history/storage.ts";
import { type Key, type KeyLimits, Keys, NO_KEY, PERIODS } from "../store/keys.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { openStore } from "../store/open.ts";
import type { Spending } from "../store/rounds.ts";
import { type FlaggedTotals, flaggedTotals } from "../usage/inexact.ts";
import { budgetSince } from "../usage/limits.ts";
import { parseUsd, usdText } from "../usage/money.ts";
import { ZERO_TOTALS } from "../usage/totals.ts";
import { withDatabase } from "./ledger-flags.ts";
import { type DataFlags, wholeNumber, withDataFlags } from "./options.ts";
import { printJson } from "./output.ts";
import { type TableCell, table } from "./table.ts";
import { costText } from "./totals-text.ts";

/** Commander turns null into "", so a removed limit is kept as the word "none". */
type OrNone<T> = T | "none";

interface LimitFlags extends DataFlags {
  readonly budgetUsd?: OrNone<bigint>;
  readonly budgetTokens?: OrNone<number>;
  readonly per?: KeyLimits["budget_period"];
  readonly rpm?: OrNone<number>;
  readonly tpm?: OrNone<number>;
  readonly models?: OrNone<string[]>;
  readonly storageMb?: OrNone<number>;
}

/** `entered` holds the ledger's totals, which show what `spent` leaves out as unpriced or uncounted. */
type Listed = Key & { readonly spent: Spending; readonly entered: FlaggedTotals; readonly stored: StorageUse };

/** What a key spends is summed in 64 bits, which hold about $9.2 million. */
const MAX_BUDGET_PICO_USD: bigint = 10n ** 18n;

function dollars(text: string): bigint {
  const picoUsd = parseUsd(text.replace(/^\$/, ""));
  if (picoUsd !== undefined && picoUsd <= MAX_BUDGET_PICO_USD) return picoUsd;
  throw new InvalidArgumentError("Write dollars as a plain number up to 1000000, such as 12.50.");
}

function modelNames(text: string): OrNone<string[]> {
  if (text === "all") return "none";
  const names = text.split(",").map((name) => name.trim());
  if (!names.includes("")) return [...new Set(names)];
  throw new InvalidArgumentError('Write the names of served models with commas between them, or "all".');
}

const orNone =
  <T>(parse: (text: string) => T): ((text: string) => OrNone<T>) =>
  (text) =>
    text === "none" ? text : parse(text);

const withLimitFlags = (command: Command): Command =>
  command
    .option("--budget-usd <dollars>", "the most that it may spend", orNone(dollars))
    .option("--budget-tokens <tokens>", "the most input and output tokens that it may use", orNone(wholeNumber))
    .addOption(new Option("--per <period>", "what the budgets are for, in UTC (total by default)").choices(PERIODS))
    .option("--rpm <requests>", "the most runs in a minute", orNone(wholeNumber))
    .option("--tpm <tokens>", "the most tokens in a minute", orNone(wholeNumber))
    .option("--models <names>", 'the models that it may use, such as a,b ("all" by default)', modelNames)
    .option(
      "--storage-mb <megabytes>",
      "the most that it may store (limits.storageMb by default)",
      orNone(wholeNumber),
    );

function parseLimits({ budgetUsd, budgetTokens, per, rpm, tpm, models, storageMb }: LimitFlags): Partial<KeyLimits> {
  const given = Object.entries({
    budget_pico_usd: budgetUsd?.toString(),
    budget_tokens: budgetTokens,
    budget_period: per,
    requests_per_minute: rpm,
    tokens_per_minute: tpm,
    models,
    storage_mb: storageMb,
  }).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, value === "none" ? null : value]));
}

export function keysCommand(): Command {
  const keys = new Command("keys");
  withDataFlags(withLimitFlags(keys.command("create")))
    .description("make a key, and show its secret once")
    .argument("[name]", "what usage is listed under; made up if left out")
    .option("--admin", "let it read every key's usage, and the metrics")
    .action(create);
  withDataFlags(keys.command("list"))
    .description("list the keys, with their limits and what they have spent")
    .action((flags: DataFlags) => show(flags, (all) => all.list()));
  withDataFlags(withLimitFlags(keys.command("limit").alias("update")))
    .description('change limits of a key; "none" lifts one')
    .argument("<name>")
    .action((name: string, flags: LimitFlags) =>
      show(flags, async (all) => [await all.setLimits(name, parseLimits(flags))]),
    );
  withDataFlags(keys.command("rotate"))
    .description("give a key a new secret, and show it once; its limits, usage and data stay")
    .argument("<name>")
    .action(rotate);
  withDataFlags(keys.command("revoke"))
    .description("refuse a key from now on; its usage stays in the ledger")
    .argument("<name>")
    .action((name: string, flags: DataFlags) => show(flags, async (all) => [await all.revoke(name, new Date())]));
  withDataFlags(keys.command("erase"))
    .description("delete all the text and files that a key has stored, for good; its usage stays in the ledger")
    .argument("<name>", `a key, revoked or not, or "${NO_KEY}" for what was stored without one`)
    .action(erase);
  return keys;
}

async function create(name: string | undefined, flags: LimitFlags & { readonly admin?: boolean }): Promise<void> {
  const { config, dataDir, databaseUrl, admin = false } = flags;
  const database = await openStore(await loadSettings({ config, dataDir, databaseUrl }, process.env));
  const created = await new Keys(database)
    .create({ name, admin }, parseLimits(flags), new Date())
    .finally(() => database.close());
  showSecret(created, flags);
}

async function rotate(name: string, { json, ...given }: DataFlags): Promise<void> {
  const settings = await loadSettings(given, process.env);
  showSecret(await withDatabase(settings, (database) => new Keys(database).rotate(name)), { json });
}

async function erase(name: string, { json, ...given }: DataFlags): Promise<void> {
  const settings = await loadSettings(given, process.env);
  const erasedBytes = await withDatabase(settings, async (database) => {
    const key = name === NO_KEY ? null : (await new Keys(database).named(name)).name;
    const { usedBytes } = await new KeyStorage(database, key, settings.limits.storageMb).read();
    await eraseStoredData(database, key ?? "");
    await purgeDeleted(database);
    return usedBytes;
  });
  if (json) printJson({ name, erased_bytes: erasedBytes });
  else console.log(`Erased ${formatMb(erasedBytes)} of "${name}". Its ledger entries stay. Backups are not changed.`);
}

function showSecret({ key, secret }: { key: Key; secret: string }, { json }: DataFlags): void {
  if (!json) console.error(`This is the secret of the key "${key.name}". It cannot be shown again.`);
  console.log(json ? JSON.stringify({ ...key, secret }) : secret);
}

async function show(
  { config, dataDir, databaseUrl, json }: DataFlags,
  pick: (keys: Keys) => Promise<Key[]>,
): Promise<void> {
  const settings = await loadSettings({ config, dataDir, databaseUrl }, process.env);
  const listed = await withDatabase(settings, async (database) => {
    const ledger = new Ledger(database, new Lease(database));
    const withSpending = async (key: Key): Promise<Listed> => {
      const query = { key: key.name, budgetSince: budgetSince(key, new Date()), recentSince: undefined };
      const [entered = ZERO_TOTALS] = await flaggedTotals(
        { ledger: new LedgerReader(database), database },
        { keys: [key.name], since: query.budgetSince },
        [],
      );
      const stored = await new KeyStorage(database, key.name, settings.limits.storageMb).read();
      return { ...key, spent: (await ledger.standing(query)).spent, entered, stored };
    };
    return Promise.all((await pick(new Keys(database))).map(withSpending));
  });
  if (json)
    printJson(
      listed.map(({ spent, stored, entered: { unpriced_rounds, unpriced_tool_calls, inexact }, ...key }) => ({
        ...key,
        spent_tokens: spent.tokens,
        spent_pico_usd: spent.picoUsd,
        stored_bytes: stored.usedBytes,
        unpriced_rounds,
        unpriced_tool_calls,
        inexact,
      })),
    );
  else if (listed.length === 0) console.log("There are no keys. Make one with `runtime keys create`.");
  else
    console.log(
      table(
        ["name", "secret", "role", "created", "period", "spent", "tokens", "rpm", "tpm", "stored", "models"],
        listed.map(toCells),
      ),
    );
}

const toCells = (key: Listed): TableCell[] => [
  key.name,
  `…${key.hint}`,
  key.revoked_at !== null ? "revoked" : key.admin ? "admin" : "user",
  key.created_at.slice(0, 10),
  key.budget_period,
  costText({ ...key.entered, cost_pico_usd: key.spent.picoUsd }) +
    (key.budget_pico_usd === null ? "" : ` of ${usdText(key.budget_pico_usd)}`),
  `${key.spent.tokens}${key.budget_tokens === null ? "" : ` of ${key.budget_tokens}`}`,
  key.requests_per_minute ?? "-",
  key.tokens_per_minute ?? "-",
  `${formatMb(key.stored.usedBytes)} of ${formatMb(key.stored.limitBytes ?? 0)}`,
  key.models?.join() ?? "all",
];
