/** Compaction in the Messages API: when a request asks for it, and what its `compaction` blocks stand for. */
import type { CompactionPolicy } from "../../agent/request.ts";
import { isSummary, type KeptTurn, SUMMARY_LEAD } from "../../model/context/steps.ts";
import { type CompactedHistory, openHistory, sealHistory } from "../run/compacted-history.ts";
import { invalid } from "../run/decode/fields.ts";
import { joinParts } from "../run/decode/history.ts";
import type { Seal } from "../run/seal.ts";
import { isPassing, type LocatedMessage, listBlocks } from "./locate.ts";
import type { BlockByType } from "./request-blocks.ts";
import type { ContextFields } from "./request-context.ts";
import type { CompactionBlock } from "./wire.ts";

/** Anthropic's default. */
const TRIGGER_TOKENS: number = 150_000;

export function decodeCompactionFields({
  compaction,
  context_management,
}: ContextFields): CompactionPolicy | undefined {
  const edits = context_management?.edits ?? [];
  if (compaction && edits.length > 0) throw invalid("compaction", "it cannot be used with context_management");
  if (compaction) return { atTokens: 0, pauses: true, instructions: compaction.instructions };
  const edit = edits.find((each) => each.type === "compact_20260112");
  if (edit === undefined) return undefined;
  const { trigger, instructions, pause_after_compaction } = edit;
  return { atTokens: trigger?.value ?? TRIGGER_TOKENS, instructions, pauses: pause_after_compaction === true };
}

/** What a new block carries on, beside its turns. */
export interface CarriedState extends Pick<CompactedHistory, "instructions" | "files"> {
  readonly toolChanges: readonly object[];
}

/** Some clients send back only `content`, so it also has the messages that were too new to be summarised. */
function toContent(turns: readonly KeptTurn[]): string {
  const [summary, ...newer] = turns.slice(turns.findIndex(isSummary));
  const quotes = newer.map(({ kind, text }) => `The ${kind} then wrote:\n${text}`);
  return [summary?.text.slice(SUMMARY_LEAD.length), ...quotes].join("\n\n");
}

export function toCompactionBlock(seal: Seal, turns: readonly KeptTurn[], carried: CarriedState): CompactionBlock {
  const { toolChanges, ...rest } = carried;
  return {
    type: "compaction",
    content: toContent(turns),
    encrypted_content: sealHistory(seal, { ...rest, turns: [...turns] }),
    ...(toolChanges.length > 0 && { tool_changes: toolChanges }),
  };
}

/** A block that another server made, or whose text the client has changed, is read from its text. */
function openBlock(
  seal: Seal,
  { content, encrypted_content }: BlockByType<"compaction">,
  param: string,
): CompactedHistory {
  const isOurs = encrypted_content && seal.decrypt(encrypted_content) !== undefined;
  const sealed = isOurs ? openHistory(seal, encrypted_content, `${param}.encrypted_content`) : undefined;
  if (sealed !== undefined && toContent(sealed.turns) === content) return sealed;
  return { ...sealed, turns: [{ kind: "user", text: SUMMARY_LEAD + content }] };
}

/** The latest block stands for all that comes before it, whether or not the client still sends that. */
export function splitAtCompaction(
  seal: Seal,
  messages: readonly LocatedMessage[],
): { compacted?: CompactedHistory; rest: readonly LocatedMessage[] } {
  for (let index = messages.length - 1; index >= 0; index -= 1) {
    const message = messages[index] as LocatedMessage;
    const at = message.blocks.findLastIndex(({ block }) => block.type === "compaction");
    const found = message.blocks[at];
    if (found?.block.type !== "compaction") continue;
    const remainder = { ...message, blocks: message.blocks.slice(at + 1) };
    return { compacted: openBlock(seal, found.block, found.param), rest: [remainder, ...messages.slice(index + 1)] };
  }
  return { rest: messages };
}

/** The system messages that lead a history become instructions, and its uploads are python's files. Neither is a turn. */
export function listCarriedState(
  compacted: CompactedHistory | undefined,
  rest: readonly LocatedMessage[],
): Omit<CarriedState, "toolChanges"> {
  const uploads = listBlocks(rest).filter((block) => block.type === "container_upload");
  const files = [...(compacted?.files ?? []), ...uploads.map(({ file_id }) => ({ file_id }))];
  if (compacted !== undefined) return { instructions: compacted.instructions, files };
  const leadingEnd = rest.findIndex(({ role }) => role !== "system");
  const leading = rest.slice(0, leadingEnd).filter((message) => !isPassing(message));
  return { instructions: leading.map(({ content }) => joinParts(content.filter((it) => it.type === "text"))), files };
}
