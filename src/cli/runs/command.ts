import { Command, Option } from "commander";
import { describeRun, listRuns, type TextAccess } from "../../api/runs/read-runs.ts";
import type { ListedRun } from "../../api/runs/wire.ts";
import { findRuns, RUN_TRAITS, type RunTrait } from "../../audit/runs/find-runs.ts";
import { readRunEntries } from "../../audit/runs/summary.ts";
import { RuntimeError } from "../../errors.ts";
import { Lease } from "../../store/lease.ts";
import { Responses } from "../../store/responses.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { type DataFlags, wholeNumber, withDataFlags } from "../options.ts";
import { printJson, writeOut } from "../output.ts";
import { formatRunList } from "./list.ts";
import { formatRun } from "./show.ts";

type ListFlags = LedgerFlags & { readonly limit: number; readonly api?: string; readonly has?: RunTrait };
type ShowFlags = DataFlags & { readonly prompt?: boolean };

/** The store reads the titles of this many runs at once. */
const PAGE_RUNS: number = 100;

export const runsCommand = (): Command =>
  new Command("runs")
    .addCommand(
      withLedgerFlags(new Command("list"))
        .description("list the latest runs, of every key and API")
        .option("--api <api>", "only those of responses, chat, completions or messages")
        .addOption(new Option("--has <what>", "only those with such a round").choices(RUN_TRAITS))
        .option("--limit <runs>", "how many to list", wholeNumber, 20)
        .action((flags: ListFlags) => withLedger(flags, "settled", (opened) => list(opened, flags))),
      { isDefault: true },
    )
    .addCommand(
      withDataFlags(new Command("show"))
        .description("show each round's reasoning, call, result, repairs, counts and cost")
        .argument("<id>", 'a run\'s id, or "last"')
        .option("--prompt", "show the text that the model was given and wrote, with its control tokens")
        .action((id: string, flags: ShowFlags) =>
          withLedger({ ...flags, timezone: "UTC" }, "settled", (opened) => show(opened, id, flags)),
        ),
    );

/** Whoever can open the database can read every key's text, hidden reasoning included. */
function allText({ database }: OpenLedger): TextAccess {
  const store = { database, lease: new Lease(database), nowMs: Date.now, retentionMs: 0 };
  return {
    findResponses: (key) => new Responses({ ...store, running: new Set(), lost: new Set() }, key ?? ""),
    hidesReasoning: false,
  };
}

async function list(opened: OpenLedger, { limit, api, has, json }: ListFlags): Promise<void> {
  const query = { filter: opened.filter, api, has };
  const runs: ListedRun[] = [];
  let hasMore = true;
  while (hasMore && runs.length < limit) {
    const page = { ...query, limit: Math.min(limit - runs.length, PAGE_RUNS), after: runs.at(-1)?.id };
    const found = await listRuns(opened, page, allText(opened));
    runs.push(...found.runs);
    hasMore = found.hasMore;
  }
  if (json) return printJson({ data: runs, has_more: hasMore });
  console.log(runs.length === 0 ? "The ledger has no such runs." : formatRunList(runs, opened.zone));
  if (hasMore) console.error("There are earlier runs. Raise --limit for more.");
}

async function show(opened: OpenLedger, given: string, { prompt, json }: ShowFlags): Promise<void> {
  const [id = given] = given === "last" ? (await findRuns(opened.database, { filter: {}, limit: 1 })).ids : [];
  const entries = (await readRunEntries(opened.ledger, { runIds: [id] })).get(id);
  if (entries === undefined) {
    const problem = `The ledger has no run ${JSON.stringify(id)}.`;
    throw new RuntimeError({ code: "not_found", problem, remedy: "`runtime runs list` lists the runs." });
  }
  const run = await describeRun(entries, allText(opened));
  if (json) return printJson(run);
  await writeOut([`${formatRun(run, prompt ? "tokens" : "messages")}\n`]);
}
