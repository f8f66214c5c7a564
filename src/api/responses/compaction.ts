/** Compaction in the Responses API: when a request asks for it, and what its `compaction` items stand for. */
import type { CompactionPolicy } from "../../agent/request.ts";
import { type CompactedHistory, openHistory } from "../run/compacted-history.ts";
import type { Seal } from "../run/seal.ts";
import { contentText } from "./input/content.ts";
import type { StoredItem } from "./input.ts";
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

function listLeadingInstructions(items: readonly StoredItem[]): string[] {
  const texts: string[] = [];
  for (const item of items) {
    if (isSetting(item)) continue;
    if (item.type !== "message" || item.role === "user" || item.role === "assistant") break;
    texts.push(contentText(item.content));
  }
  return texts;
}

/** What the next compaction of these items must carry on, beside its turns. */
export function listCarried(
  items: readonly StoredItem[],
  latest: LatestCompaction | undefined,
): Pick<CompactedHistory, "instructions" | "files" | "settings"> {
  const parts = items
    .slice(latest?.end)
    .flatMap((item) => (item.type === "message" && typeof item.content !== "string" ? item.content : []));
  const files = parts.filter((part) => part.type === "input_file");
  return {
    instructions: latest === undefined ? listLeadingInstructions(items) : latest.history.instructions,
    files: [...(latest?.history.files ?? []), ...files],
    settings: listSettings(items.slice(latest?.end), latest),
  };
}
