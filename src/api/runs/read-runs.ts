/** Joins the ledger's runs with the text that is stored of them, for the API and for `runtime runs`. */
import { findRuns, type RunQuery } from "../../audit/runs/find-runs.ts";
import { parseRecord, type RecordElement, type RecordedRound } from "../../audit/runs/record.ts";
import { splitRound } from "../../audit/runs/round-parts.ts";
import { type RunEntries, readRunEntries, summariseRun } from "../../audit/runs/summary.ts";
import type { Span } from "../../model/round-text.ts";
import type { ReadBudget } from "../../store/history/values.ts";
import type { LedgerAccess } from "../../usage/inexact.ts";
import { contentText } from "../responses/input/content.ts";
import type { StoredItem } from "../responses/input.ts";
import type { KeyScope } from "../run/scope.ts";
import { toMessages } from "./item-messages.ts";
import { showInterruption } from "./response-list.ts";
import type { ListedRun, WireRoundText, WireRun, WireSpan } from "./wire.ts";

const TITLE_CHARACTERS: number = 200;
/** A list reads a response only for its status, which is not worth loading a larger one for. */
const LISTED_RESPONSE_BYTES: number = 2 ** 18;

export interface TextAccess {
  /** Undefined for a key whose text the reader may not see. */
  findResponses(key: string | null): KeyScope["responses"] | undefined;
  /** A prompt may hold earlier reasoning, and damaged framing may too, so the rounds then have no text at all. */
  readonly hidesReasoning: boolean;
  readonly budget?: ReadBudget;
}

export async function listRuns(
  { ledger, database }: LedgerAccess,
  query: RunQuery,
  access: TextAccess,
  signal?: AbortSignal,
): Promise<{ runs: ListedRun[]; hasMore: boolean }> {
  const { ids, hasMore } = await findRuns(database, query, { signal });
  const entries = await readRunEntries(ledger, { runIds: ids });
  const runs = ids.map((id) => summariseRun(entries.get(id) as RunEntries));
  const titles = new Map<string, string>();
  for (const key of new Set(runs.map((run) => run.key))) {
    const ownIds = runs.filter((run) => run.key === key).map(({ id }) => id);
    for (const [id, item] of (await access.findResponses(key)?.lastInputs(ownIds)) ?? []) titles.set(id, toTitle(item));
  }
  const listed: ListedRun[] = [];
  for (const run of runs) {
    signal?.throwIfAborted();
    const responses = titles.has(run.id) ? access.findResponses(run.key) : undefined;
    const status = responses && (await findStoredStatus(responses, run.id));
    listed.push({ ...run, status: status ?? run.status, title: titles.get(run.id) ?? null });
  }
  return { runs: listed, hasMore };
}

/** Undefined where the ledger's status has to serve. */
async function findStoredStatus(
  responses: KeyScope["responses"],
  id: string,
): Promise<ListedRun["status"] | undefined> {
  const heading = await responses.findHeading(id);
  if (heading?.state === "interrupted") return "failed";
  if (heading?.state === "running") return "in_progress";
  if (heading === undefined || heading.size_bytes > LISTED_RESPONSE_BYTES) return undefined;
  return (await responses.find(id))?.body.status;
}

export async function describeRun(entries: RunEntries, access: TextAccess): Promise<WireRun> {
  const run = summariseRun(entries);
  const rounds = entries.map((entry) => ({ entry, parts: splitRound(entry), text: null }));
  const responses = access.findResponses(run.key);
  const found = await responses?.find(run.id, access.budget);
  if (responses === undefined || found === undefined)
    return { ...run, title: null, response: null, messages: null, rounds };

  const { status, error, incomplete_details, answer_forced, previous_response_id, output } = showInterruption(found);
  const record = access.hidesReasoning ? undefined : await responses.readRecord<RecordElement>(run.id, access.budget);
  const texts = new Map(parseRecord(record ?? []).map((it) => [it.round, toWireText(it)]));
  const shownItems = output.filter(({ type }) => type !== "reasoning" || !access.hidesReasoning);
  return {
    ...run,
    status,
    title: toTitle((await responses.lastInputs([run.id])).get(run.id)),
    response: {
      ...{ status, error, incomplete_details, answer_forced },
      previous_response_id: previous_response_id as string | null,
    },
    messages: texts.size > 0 ? null : shownItems.flatMap(toMessages),
    rounds: rounds.map((round) => ({ ...round, text: texts.get(round.entry.round) ?? null })),
  };
}

function toTitle(item: StoredItem | undefined): string {
  if (item === undefined) return "(a long input, or none)";
  if (item.type === "mcp_approval_response") return item.approve ? "(call approved)" : "(call denied)";
  if (item.type !== "message") return `(${item.type.replaceAll("_", " ")})`;
  const start = contentText(item.content).slice(0, 4 * TITLE_CHARACTERS);
  const characters = [...start.replace(/\s+/g, " ").trim()];
  const ending = characters.length > TITLE_CHARACTERS ? "…" : "";
  return characters.slice(0, TITLE_CHARACTERS).join("") + ending || "(no text)";
}

const toWireSpan = ({ isControl, ...span }: Span): WireSpan => ({ ...span, control: isControl });

const toWireText = (round: RecordedRound): WireRoundText => ({
  messages: round.messages,
  kept_spans: round.keptSpans,
  prompt: round.prompt.map(toWireSpan),
  cached_characters: round.cachedCharacters,
  output: round.output.map(toWireSpan),
  exact: round.isExact,
});
