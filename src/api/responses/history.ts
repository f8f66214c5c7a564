/** Converts a request's items into the turns that the model reads. */
import type { ApprovedCall } from "../../agent/request.ts";
import type { Attachments, MessagePart } from "../files/attachments.ts";
import { invalid } from "../run/decode/fields.ts";
import { History } from "../run/decode/history.ts";
import type { KeyScope } from "../run/scope.ts";
import { findLatestCompaction, type LatestCompaction } from "./compaction.ts";
import { findLostReasoning } from "./input/resolve-items.ts";
import { contentText, type ItemByType, type ItemContent, type StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";
import type { ResolvedInput } from "./resolve.ts";
import { isServerCall, mcpCallee, SERVER_TOOLS } from "./server-tools.ts";

export interface Replayed {
  readonly history: History;
  readonly compaction: LatestCompaction | undefined;
  /** The call that this request approves. It is the history's last turn. */
  readonly approved?: ApprovedCall & { readonly requestId: string };
}

export async function replayItems(
  scope: KeyScope,
  request: ValidRequest,
  { earlier, input }: ResolvedInput,
  attachments: Attachments,
): Promise<Replayed> {
  const history = new History();
  history.instruct(request.instructions);
  const items = [...earlier, ...input];
  const compaction = findLatestCompaction(scope.seal, items);
  if (compaction !== undefined) {
    history.addCompacted(compaction.history);
    for (const file of compaction.history.files ?? []) await attachments.add(file, "input", true);
  }
  const lost = await findLostReasoning(scope, items);
  const approvals = new Approvals(items, input);
  for (const [index, item] of items.entries()) {
    if (index < (compaction?.end ?? 0)) continue;
    const isEarlier = index < earlier.length;
    const param = isEarlier ? "conversation" : `input[${index - earlier.length}]`;
    const fieldPath = (field: string): string => (isEarlier ? param : `${param}.${field}`);
    for (const reasoning of lost.get(item) ?? []) addItem(history, reasoning, undefined, fieldPath);
    if (item.type === "mcp_approval_request" || item.type === "mcp_approval_response")
      approvals.add(history, item, param);
    else if (item.type === "message" && item.role === "user" && hasFiles(item.content))
      history.user(await attachments.textOf(decodeParts(item.content, `${param}.content`), isEarlier));
    else addItem(history, item, item.type === "message" ? nextAction(items, index) : undefined, fieldPath);
  }
  const { pending } = approvals;
  if (pending === undefined) return { history, compaction };
  history.call(pending.id, mcpCallee(pending), pending.arguments);
  return {
    history,
    compaction,
    approved: { callee: mcpCallee(pending), input: pending.arguments, requestId: pending.id },
  };
}

const hasFiles = (content: ItemContent): content is Exclude<ItemContent, string> =>
  typeof content !== "string" && content.some(({ type }) => type === "input_file");

const decodeParts = (content: Exclude<ItemContent, string>, param: string): MessagePart[] =>
  content.map((part, at) =>
    part.type === "input_file" ? { file: part, param: `${param}[${at}]` } : contentText([part]),
  );

/** A call runs only in the request that approves it, and only if no item shows that it already ran. */
class Approvals {
  pending: ItemByType<"mcp_approval_request"> | undefined;
  readonly #answers: Map<string, ItemByType<"mcp_approval_response">> = new Map();
  readonly #asked: Set<string> = new Set();
  readonly #made: Set<string | null | undefined> = new Set();
  readonly #input: ReadonlySet<StoredItem>;

  constructor(items: readonly StoredItem[], input: readonly StoredItem[]) {
    this.#input = new Set(input);
    for (const item of items) {
      if (item.type === "mcp_approval_response") this.#answers.set(item.approval_request_id, item);
      if (item.type === "mcp_approval_request") this.#asked.add(item.id);
      if (item.type === "mcp_call") this.#made.add(item.approval_request_id);
    }
  }

  add(history: History, item: ItemByType<"mcp_approval_request" | "mcp_approval_response">, param: string): void {
    if (item.type === "mcp_approval_response") {
      if (this.#asked.has(item.approval_request_id)) return;
      const id = JSON.stringify(item.approval_request_id);
      throw invalid(`${param}.approval_request_id`, `no mcp_approval_request has the id ${id}`);
    }
    if (this.#made.has(item.id) || this.pending?.id === item.id) return;
    const answer = this.#answers.get(item.id);
    if (answer?.approve && this.#input.has(answer)) {
      if (this.pending !== undefined) throw invalid(param, "only one call can be approved at a time");
      this.pending = item;
      return;
    }
    const refusal = answer?.approve ? "The call was not made." : "The user did not approve this call.";
    history.builtinCall(mcpCallee(item), item.arguments, [refusal, answer?.reason].filter(Boolean).join(" "));
  }
}

/** Skips reasoning, which may come between a preamble and its call. */
function nextAction(items: readonly StoredItem[], index: number): StoredItem | undefined {
  let next = index + 1;
  while (items[next]?.type === "reasoning") next += 1;
  return items[next];
}

function addItem(
  history: History,
  item: StoredItem,
  next: StoredItem | undefined,
  fieldPath: (field: string) => string,
): void {
  if (isServerCall(item)) SERVER_TOOLS[item.type].replay(history, item);
  switch (item.type) {
    case "reasoning":
      for (const { text } of item.content) history.assistant("analysis", text);
      break;
    case "function_call":
    case "custom_tool_call": {
      const [kind, input] =
        item.type === "function_call" ? (["function", item.arguments] as const) : (["custom", item.input] as const);
      history.call(item.call_id, { kind, name: item.name, namespace: item.namespace ?? undefined }, input);
      break;
    }
    case "function_call_output":
    case "custom_tool_call_output":
      history.result(item.call_id, contentText(item.output), fieldPath("call_id"));
      break;
    case "message": {
      // Some clients drop `phase`. Taking a preamble for an answer would discard the reasoning before it.
      const isPreamble = item.phase ? item.phase === "commentary" : /_call$|_request$/.test(next?.type ?? "");
      if (item.role === "user") history.user(contentText(item.content));
      else if (hasFiles(item.content)) throw invalid(fieldPath("content"), "only a user message can have a file");
      else if (item.role === "assistant")
        history.assistant(isPreamble ? "commentary" : "final", contentText(item.content));
      else history.instruct(contentText(item.content));
    }
  }
}
