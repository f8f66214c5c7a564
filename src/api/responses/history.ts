/** Converts a request's items into the turns that the model reads. */
import type { ApprovedCall } from "../../agent/request.ts";
import { endsStep, yieldToEventLoop } from "../../model/event-loop.ts";
import type { Attachments } from "../files/attachments.ts";
import { History } from "../run/decode/history.ts";
import type { KeyScope } from "../run/scope.ts";
import type { LatestCompaction } from "./compaction.ts";
import { Approvals } from "./input/approvals.ts";
import { ClientItems } from "./input/client-items.ts";
import { contentText } from "./input/content.ts";
import { replayForeign } from "./input/foreign-items.ts";
import { findLostReasoning } from "./input/resolve-items.ts";
import { findJustAsked, isUserMessage, readUserContent } from "./input/user-messages.ts";
import type { StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";
import type { ResolvedInput } from "./resolve.ts";
import { isServerCall, mcpCallee, SERVER_TOOLS } from "./server-tools.ts";

export interface Replayed {
  readonly history: History;
  /** The call that this request approves. It is the history's last turn. */
  readonly approved?: ApprovedCall & { readonly requestId: string };
}

export async function replayItems(
  scope: KeyScope,
  request: ValidRequest,
  { earlier, input }: ResolvedInput,
  compaction: LatestCompaction | undefined,
  { attachments, readsFiles }: { readonly attachments: Attachments; readonly readsFiles: boolean },
): Promise<Replayed> {
  const history = new History();
  history.instruct(request.instructions);
  const items = [...earlier, ...input];
  if (compaction !== undefined) {
    history.addCompacted(compaction.history);
    for (const file of compaction.history.files ?? []) await attachments.add(file, "input", true);
  }
  const lost = await findLostReasoning(scope, items);
  await yieldToEventLoop(items.length);
  const approvals = new Approvals(items, input);
  await yieldToEventLoop(items.length);
  const clientItems = new ClientItems(history);
  const lastQuestion = items.findLastIndex(isUserMessage);
  const justAsked = findJustAsked(items, lastQuestion);
  for (const [index, item] of items.entries()) {
    if (endsStep(index)) await yieldToEventLoop(items.length);
    if (index < (compaction?.end ?? 0)) continue;
    const isEarlier = index < earlier.length;
    const param = isEarlier ? "conversation" : `input[${index - earlier.length}]`;
    const fieldPath = (field: string): string => (isEarlier ? param : `${param}.${field}`);
    for (const reasoning of lost.get(item) ?? []) addText(history, reasoning, undefined);
    if (item.type === "mcp_approval_request" || item.type === "mcp_approval_response")
      approvals.add(history, item, param);
    else if (item.type === "message" && item.role === "user") {
      const reading = { param: `${param}.content`, isJustAsked: item === justAsked && !isEarlier, readsFiles };
      history.user(await readUserContent(item.content, attachments, reading));
    } else if (item.type === "foreign")
      replayForeign(history, item, index === items.length - 1 && !isEarlier ? param : undefined);
    else if (isServerCall(item)) SERVER_TOOLS[item.type].replay(history, item);
    else if (item.type === "message" || item.type === "reasoning" || item.type === "agent_message")
      addText(history, item, item.type === "message" ? nextAction(items, index) : undefined);
    else clientItems.add(item, { isFinished: index < lastQuestion, fieldPath });
  }
  const { pending } = approvals;
  if (pending === undefined) return { history };
  history.call(pending.id, mcpCallee(pending), pending.arguments);
  return {
    history,
    approved: { callee: mcpCallee(pending), input: pending.arguments, requestId: pending.id },
  };
}

/** Skips reasoning, which may come between a preamble and its call. */
function nextAction(items: readonly StoredItem[], index: number): StoredItem | undefined {
  let next = index + 1;
  while (items[next]?.type === "reasoning") next += 1;
  return items[next];
}

function addText(history: History, item: StoredItem, next: StoredItem | undefined): void {
  if (item.type === "reasoning") for (const { text } of item.content) history.assistant("analysis", text);
  // Codex gives a subagent its task in such a message.
  if (item.type === "agent_message")
    history.user(`A message from the agent ${JSON.stringify(item.author)}:\n${contentText(item.content)}`);
  if (item.type !== "message") return;
  // Some clients drop `phase`. Taking a preamble for an answer would discard the reasoning before it.
  const isPreamble = item.phase ? item.phase === "commentary" : /_call$|_request$/.test(next?.type ?? "");
  if (item.role === "assistant") history.assistant(isPreamble ? "commentary" : "final", contentText(item.content));
  else history.instruct(contentText(item.content));
}
