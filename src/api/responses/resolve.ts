/** Resolves a request's references and encrypted reasoning into self-contained items. */
import { RuntimeError } from "../../errors.ts";
import type { StoredConversation } from "../../store/conversations.ts";
import type { Lineage } from "../../store/responses.ts";
import { invalid } from "../run/decode/fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { ID_PREFIXES, type InputItem, relatedId, type StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";

export interface ResolvedInput {
  /** The items of the previous response or of the conversation. */
  readonly earlier: readonly StoredItem[];
  readonly input: readonly StoredItem[];
  readonly lineage: Lineage;
}

export async function resolveInput(scope: KeyScope, request: ValidRequest): Promise<ResolvedInput> {
  const { input: given, previous_response_id: previousId, conversation } = request;
  if (previousId && conversation) throw invalid("conversation", "it cannot be used with previous_response_id");
  const items: readonly InputItem[] = typeof given === "string" ? [{ role: "user", content: given }] : (given ?? []);
  const input = await resolveItems(scope, items, "input");
  if (previousId) return { input, earlier: await readPreviousItems(scope, previousId), lineage: { previousId } };
  if (conversation) {
    const { id } = await findConversation(scope, typeof conversation === "string" ? conversation : conversation.id);
    const { items: earlier, mark } = await scope.conversations.items(id);
    return { input, earlier, lineage: { conversation: mark } };
  }
  if (input.length === 0 && !request.instructions) throw invalid("input", "expected text, or at least one item");
  return { input, earlier: [], lineage: {} };
}

export async function findConversation({ conversations }: KeyScope, id: string): Promise<StoredConversation> {
  const found = await conversations.find(id);
  if (found === undefined) throw notFound(`There is no conversation ${JSON.stringify(id)}.`, "conversation");
  return found;
}

/** A stored response's whole input, earlier turns included, and its output. */
export async function readResponseItems(
  scope: KeyScope,
  id: string,
): Promise<{ input: StoredItem[]; output: StoredItem[] }> {
  const { input, output, conversation } = await scope.responses.chain(id);
  if (conversation === undefined) return { input, output };
  await findConversation(scope, conversation.id);
  const { items } = await scope.conversations.items(conversation.id, conversation.end);
  return { input: [...items, ...input], output };
}

async function readPreviousItems(scope: KeyScope, id: string): Promise<StoredItem[]> {
  const param = "previous_response_id";
  const found = await scope.responses.find(id);
  if (found === undefined) {
    const problem = `There is no response ${JSON.stringify(id)}: it was not stored, or is deleted or expired.`;
    throw new RuntimeError({ code: "previous_response_not_found", param, problem, remedy: "Send its items in input." });
  }
  if (found.state === "running") throw invalid(param, "that response is still in progress");
  const { input, output } = await readResponseItems(scope, id);
  return [...input, ...output];
}

/** Whether the store may have a fuller copy of the item. The Agents SDK sends MCP calls back without their output. */
const isPartial = (item: InputItem): boolean =>
  item.type === "item_reference" ||
  (item.type === "reasoning" && !item.content?.length && !item.encrypted_content) ||
  (item.type === "mcp_call" && typeof item.output !== "string" && !item.error);

export async function resolveItems(scope: KeyScope, items: readonly InputItem[], param: string): Promise<StoredItem[]> {
  const stored = await scope.responses.findItems(items.filter(isPartial).flatMap(({ id }) => id || []));

  return items.map((item, index): StoredItem => {
    const found = isPartial(item) ? stored.get(item.id ?? "") : undefined;
    if (found !== undefined) return found;
    if (item.type === "item_reference") {
      const problem = `There is no item ${JSON.stringify(item.id)}: it was not stored, or is deleted or expired.`;
      throw notFound(problem, `${param}[${index}].id`);
    }
    const status = ("status" in item && item.status) || "completed";
    const own = { id: item.id || newId(ID_PREFIXES[item.type ?? "message"]), status };
    if (item.type === "reasoning") {
      const texts = readReasoning(scope, item, `${param}[${index}].encrypted_content`);
      return { type: "reasoning", ...own, content: texts.map((text) => ({ type: "reasoning_text", text })) };
    }
    return "role" in item ? { ...item, ...own, type: "message" } : { ...item, ...own };
  });
}

function readReasoning({ seal }: KeyScope, item: Extract<InputItem, { type: "reasoning" }>, param: string): string[] {
  if (!item.encrypted_content)
    return (item.content?.length ? item.content : (item.summary ?? [])).map(({ text }) => text);
  const text = seal.decrypt(item.encrypted_content);
  if (text !== undefined) return [text];
  const problem = `${param} was changed, or was not made with this server's data folder and API key.`;
  throw new RuntimeError({ code: "invalid_encrypted_content", param, problem, remedy: "Leave that item out." });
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
    const id = item.type === "function_call" ? relatedId(item.call_id, item.type) : undefined;
    const before = turn[index - 1];
    const first = before?.type === "message" && before.role === "assistant" ? before : item;
    return id === undefined ? [] : [{ first, id }];
  });
  const entries = calls.map(async ({ first, id }): Promise<[StoredItem, StoredItem[]]> => {
    const output = await scope.responses.outputAround(id);
    return [first, output.filter(({ type }) => type === "reasoning")];
  });
  return new Map(await Promise.all(entries));
}
