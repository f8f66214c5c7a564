/** Compaction in the Responses API: when a request asks for it, and what its `compaction` items stand for. */
import type { CompactionPolicy } from "../../agent/request.ts";
import { callStillOpen } from "../../model/context/summary.ts";
import { type CompactedHistory, openHistory } from "../run/compacted-history.ts";
import type { Seal } from "../run/seal.ts";
import { contentText } from "./input/content.ts";
import type { ItemByType, StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";

export function decodeCompaction({ input, context_management }: ValidRequest): CompactionPolicy | undefined {
  if (Array.isArray(input) && input.at(-1)?.type === "compaction_trigger") return { atTokens: 0, pauses: true };
  const [setting] = context_management ?? [];
  return setting && { atTokens: setting.compact_threshold ?? undefined };
}

export interface LatestCompaction {
  /** The index of the first item after it. */
  readonly end: number;
  readonly history: CompactedHistory;
}

/** It stands for every item before it, whether or not the client still sends those. */
export function findLatestCompaction(seal: Seal, items: readonly StoredItem[]): LatestCompaction | undefined {
  const at = items.findLastIndex(({ type }) => type === "compaction");
  const item = items[at];
  if (item?.type !== "compaction") return undefined;
  const history = openHistory(seal, item.encrypted_content, "input");
  // A client that sends its instructions again may have changed them.
  const given = listLeadingInstructions(items);
  return { end: at + 1, history: given.length > 0 ? { ...history, instructions: given } : history };
}

const isSetting = ({ type }: StoredItem): boolean =>
  type === "additional_tools" || type === "tool_search_output" || type === "configuration_update";

/** The items that add tools or change a setting, those that a compaction has replaced among them. */
export const listSettings = (items: readonly StoredItem[], latest: LatestCompaction | undefined): StoredItem[] => [
  ...((latest?.history.settings ?? []) as StoredItem[]),
  ...items.filter(isSetting),
];

function listLeadingMessages(items: readonly StoredItem[]): ItemByType<"message">[] {
  const messages: ItemByType<"message">[] = [];
  for (const item of items) {
    if (isSetting(item)) continue;
    if (item.type !== "message" || item.role === "user" || item.role === "assistant") break;
    messages.push(item);
  }
  return messages;
}

export const listLeadingInstructions = (items: readonly StoredItem[]): string[] =>
  listLeadingMessages(items).map(({ content }) => contentText(content));

/**
 * A stored history is read only from its latest compaction on. The instructions and settings that a client has sent
 * before that item are therefore kept inside it, and `restorePreceding` puts them back.
 */
export function keepPreceding(input: readonly StoredItem[]): readonly StoredItem[] {
  const at = input.findLastIndex(({ type }) => type === "compaction");
  const item = input[at];
  if (item?.type !== "compaction") return input;
  const before = input.slice(0, at);
  const preceding = [...listLeadingMessages(before), ...before.filter(isSetting)];
  return preceding.length === 0 ? input : input.with(at, { ...item, preceding } as StoredItem);
}

export function restorePreceding(earlier: readonly StoredItem[]): readonly StoredItem[] {
  const { preceding } = (earlier[0] ?? {}) as { preceding?: StoredItem[] };
  return preceding === undefined ? earlier : [...preceding, ...earlier];
}

/** Refuses it before the model is told that the user has not approved the call. */
export function checkNoOpenApproval(items: readonly StoredItem[], policy: CompactionPolicy | undefined): void {
  if (policy?.atTokens === 0 && items.at(-2)?.type === "mcp_approval_request") throw callStillOpen();
}
