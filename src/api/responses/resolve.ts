/** Finds the stored history that a request continues. */
import { hash } from "node:crypto";
import { RuntimeError } from "../../errors.ts";
import type { ApprovalClaim } from "../../store/approvals.ts";
import type { ConversationMark, StoredConversation } from "../../store/conversations.ts";
import { findCurrent, readCurrent, type Scan, scanLinks } from "../../store/history/scan.ts";
import { isCompaction, mapInSlices, measureValue, type ReadBudget } from "../../store/history/values.ts";
import type { ResponseHistory } from "../../store/responses.ts";
import { invalid } from "../run/decode/fields.ts";
import { historyBudget, sizeBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { decodeCompaction, keepPreceding, restorePreceding } from "./compaction.ts";
import { resolveItems } from "./input/resolve-items.ts";
import { ID_PREFIXES, type InputItem, type StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";

export interface Lineage {
  readonly history: ResponseHistory;
  /** The conversation that the request names, and that gains its items. */
  readonly conversation?: ConversationMark;
}

export interface ResolvedInput {
  /** The items of the previous response or of the conversation, from the latest compaction on. */
  readonly earlier: readonly StoredItem[];
  readonly input: readonly StoredItem[];
  readonly lineage: Lineage;
  /** `earlier` is what a WebSocket connection holds in memory. */
  readonly isEarlierUnstored?: boolean;
  /** Set when this request is the one that may make its approved call. */
  readonly claim?: ApprovalClaim;
}

export async function resolveInput(scope: KeyScope, request: ValidRequest): Promise<ResolvedInput> {
  const { input: given, previous_response_id: previousId, conversation } = request;
  if (previousId && conversation) throw invalid("conversation", "it cannot be used with previous_response_id");
  const items: readonly InputItem[] = typeof given === "string" ? [{ role: "user", content: given }] : (given ?? []);
  if (!previousId && !conversation) {
    if (items.length === 0 && !request.instructions) throw invalid("input", "expected text, or at least one item");
    const input = await resolveItems(scope, request.store === false ? items : await deriveIds(items), "input");
    return { input: keepPreceding(input), earlier: [], lineage: { history: { head: null } } };
  }
  const input = keepPreceding(await resolveItems(scope, items, "input"));
  if (previousId && previousId === scope.unstored?.id) {
    const earlier = restorePreceding(scope.unstored.items);
    return { input, earlier, lineage: { history: { head: null } }, isEarlierUnstored: true };
  }
  const lineage = await findLineage(scope, request);
  const param = previousId ? "previous_response_id" : "conversation";
  const size = await countAdded(input, sizeBudget(scope, param, decodeCompaction(request) !== undefined));
  const scan = scanHistory(scope, lineage.history);
  const earlier = size
    ? await readCurrent<StoredItem>(scope.services.database, scan, historyBudget(scope, param, size))
    : [];
  return { input, earlier: restorePreceding(earlier), lineage };
}

/** Throws if the items would take a conversation past its size. `end` is 0 for a new one. */
export async function checkConversationSize(
  scope: KeyScope,
  mark: ConversationMark,
  added: readonly StoredItem[],
): Promise<void> {
  const size = await countAdded(added, sizeBudget(scope, "items"));
  if (size && mark.end > 0) await findCurrent(scope.conversations.scan(mark), historyBudget(scope, "items", size));
}

/** Returns what is left of the size for the items before these. Undefined if a compaction among them replaces those. */
async function countAdded(added: readonly StoredItem[], size: ReadBudget): Promise<ReadBudget | undefined> {
  const compaction = added.findLastIndex(isCompaction);
  await mapInSlices(added.slice(Math.max(compaction, 0)), (item) => size(measureValue(JSON.stringify(item))));
  return compaction < 0 ? size : undefined;
}

/** An item's id follows from it and from those before it, so a history that is sent again is the one that is stored. */
function deriveIds(items: readonly InputItem[]): Promise<InputItem[]> {
  let digest = "";
  return mapInSlices(items, (item) => {
    digest = hash("sha256", digest + (item.id || JSON.stringify(item))).slice(0, 32);
    return item.id || item.type === "item_reference"
      ? item
      : { ...item, id: `${ID_PREFIXES[item.type ?? "message"]}_${digest}` };
  });
}

async function findLineage(
  scope: KeyScope,
  { previous_response_id: id, conversation }: ValidRequest,
): Promise<Lineage> {
  if (conversation) {
    const mark = await findConversation(scope, typeof conversation === "string" ? conversation : conversation.id);
    return { history: { conversation: mark, head: null }, conversation: mark };
  }
  const param = "previous_response_id";
  const found = await scope.responses.findHeading(id ?? "");
  if (found === undefined) {
    const problem = `There is no response ${JSON.stringify(id)}: it was not stored, or is deleted or expired.`;
    throw new RuntimeError({ code: "previous_response_not_found", param, problem, remedy: "Send its items in input." });
  }
  if (found.state === "running") throw invalid(param, "that response is still in progress");
  return { history: found.history };
}

export async function findConversation({ conversations }: KeyScope, id: string): Promise<StoredConversation> {
  const found = await conversations.find(id);
  if (found === undefined) throw notFound(`There is no conversation ${JSON.stringify(id)}.`, "conversation");
  return found;
}

/** Newest first. It leaves out the output of the response `exceptOutputOf`. */
export async function* scanHistory(
  scope: KeyScope,
  { head, conversation }: ResponseHistory,
  exceptOutputOf?: string,
): Scan {
  for await (const page of scanLinks(scope.services.database, head))
    yield page.filter(({ made_by }) => made_by !== exceptOutputOf);
  if (conversation === undefined) return;
  if (head !== null) await findConversation(scope, conversation.id);
  yield* scope.conversations.scan(conversation);
}
