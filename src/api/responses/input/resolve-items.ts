/** Resolves a request's references and encrypted reasoning into self-contained items. */
import { RuntimeError } from "../../../errors.ts";
import { mapInSlices } from "../../../store/history/values.ts";
import { historyBudget, memoryBudget } from "../../run/history-budget.ts";
import { newId } from "../../run/ids.ts";
import type { KeyScope } from "../../run/scope.ts";
import { notFound } from "../../run/wire-errors.ts";
import { ID_PREFIXES, type InputItem, relatedId, type StoredItem } from "../input.ts";

/** How OpenAI's encrypted content begins. A session that moves here from there has no other copy of its history. */
const OPENAI_CIPHERTEXT: string = "gAAAA";

/** Whether the store may have a fuller copy of the item. The Agents SDK sends MCP calls back without their output. */
const isPartial = (item: InputItem): boolean =>
  item.type === "item_reference" ||
  (item.type === "reasoning" && !item.content?.length && !item.encrypted_content) ||
  (item.type === "mcp_call" && typeof item.output !== "string" && !item.error);

/** Some clients drop `phase`, so a message without one is surely an answer only if nothing follows it. */
const endsTurn = (item: InputItem, index: number, items: readonly InputItem[]): boolean =>
  item.type === "agent_message" ||
  ("role" in item && item.role === "user") ||
  ("role" in item && item.role === "assistant" && (item.phase === "final_answer" || index === items.length - 1));

export async function resolveItems(scope: KeyScope, items: readonly InputItem[], param: string): Promise<StoredItem[]> {
  const partialIds = items.filter(isPartial).flatMap(({ id }) => id || []);
  const stored = await scope.responses.findItems(partialIds, historyBudget(scope, param));
  const lastTurnEnd = items.findLastIndex(endsTurn);

  return mapInSlices(items, (item, index): StoredItem => {
    const found = isPartial(item) ? stored.get(item.id ?? "") : undefined;
    if (found !== undefined) return found;
    if (item.type === "item_reference") {
      const problem = `There is no item ${JSON.stringify(item.id)}: it was not stored, or is deleted or expired.`;
      throw notFound(problem, `${param}[${index}].id`);
    }
    const status = ("status" in item && item.status) || "completed";
    const own = { id: item.id || newId(ID_PREFIXES[item.type ?? "message"]), status };
    if (item.type === "compaction" && item.encrypted_content.startsWith(OPENAI_CIPHERTEXT))
      return { type: "foreign", ...own, given: { type: item.type, encrypted_content: item.encrypted_content } };
    if (item.type === "reasoning") {
      const texts = readReasoning(scope, item);
      // The model never reads the reasoning of a finished turn, so another provider's is no loss.
      if (texts === undefined && index > lastTurnEnd) throw unreadable(`${param}[${index}].encrypted_content`);
      return { type: "reasoning", ...own, content: (texts ?? []).map((text) => ({ type: "reasoning_text", text })) };
    }
    // With a spread, V8 would give each item a shape of its own, which makes every later read slow.
    const whole = Object.assign({}, item, own);
    return "content" in whole && "role" in whole ? Object.assign(whole, { type: "message" } as const) : whole;
  });
}

/** Undefined if its encrypted content cannot be opened. */
function readReasoning({ seal }: KeyScope, item: Extract<InputItem, { type: "reasoning" }>): string[] | undefined {
  if (!item.encrypted_content)
    return (item.content?.length ? item.content : (item.summary ?? [])).map(({ text }) => text);
  const text = seal.decrypt(item.encrypted_content);
  return text === undefined ? undefined : [text];
}

function unreadable(param: string): RuntimeError {
  const problem = `${param} was changed, or was not made with this server's data folder and API key.`;
  return new RuntimeError({ code: "invalid_encrypted_content", param, problem, remedy: "Leave that item out." });
}

/**
 * Some clients send a call back without the reasoning that led to it, which degrades the model's next calls. This finds
 * that reasoning in the store by the call's id, and returns it keyed by the item that it precedes.
 */
export async function findLostReasoning(
  scope: KeyScope,
  items: readonly StoredItem[],
): Promise<Map<StoredItem, StoredItem[]>> {
  const turn = items.slice(items.findLastIndex((item) => item.type === "message" && item.role === "user") + 1);
  if (turn.some(({ type }) => type === "reasoning")) return new Map();
  const calls = turn.flatMap((item, index) => {
    const isCall = "call_id" in item && item.type.endsWith("_call");
    const id = isCall ? relatedId(item.call_id ?? "", item.type) : undefined;
    const before = turn[index - 1];
    const first = before?.type === "message" && before.role === "assistant" ? before : item;
    return id === undefined ? [] : [{ first, id }];
  });
  const callIds = calls.map(({ id }) => id);
  const outputs = await scope.responses.findOutputs(callIds, memoryBudget(scope));
  const lost = new Map<StoredItem, StoredItem[]>();
  // Several calls may come from one response, whose reasoning goes before the first of them.
  const placed = new Set<string>();
  for (const call of calls) {
    const reasoning = outputs.get(call.id)?.filter(({ type, id }) => type === "reasoning" && !placed.has(id)) ?? [];
    for (const { id } of reasoning) placed.add(id);
    lost.set(call.first, reasoning);
  }
  return lost;
}
