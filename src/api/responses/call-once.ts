/** Runs an approved MCP call at most once, even if the client retries the request after a timeout or a 500. */
import type { ApprovedCall } from "../../agent/request.ts";
import { RuntimeError } from "../../errors.ts";
import { invalid } from "../run/decode/fields.ts";
import type { KeyScope } from "../run/scope.ts";
import type { DecodedRequest } from "./decode.ts";
import { relatedId, type StoredItem } from "./input.ts";
import type { ValidRequest } from "./request.ts";
import { type McpCallItem, mcpResultText } from "./server-tools.ts";

const inProgress = (): RuntimeError =>
  new RuntimeError({
    code: "conflict",
    problem: "Another request with this approval is in progress.",
    remedy: "Try again when it has ended, to get that call's result.",
    retryAfterSeconds: 1,
  });

const isApprovalFor = (item: StoredItem, approvedId: string): boolean =>
  item.type === "mcp_approval_response" && item.approval_request_id === approvedId;

/** `begin` stores the request's input. After that, other requests find the approval in the store. */
export async function runApprovedOnce<Begun>(
  scope: KeyScope,
  request: ValidRequest,
  decoded: DecodedRequest,
  begin: (decoded: DecodedRequest) => Promise<Begun>,
): Promise<Begun> {
  const { run, calls } = decoded;
  const { approvedId = "" } = calls;
  const id = relatedId(approvedId, "mcp_call");
  if (run.approved === undefined || id === undefined) return begin(decoded);
  const claim = JSON.stringify([scope.key, id]);
  if (scope.services.approving.has(claim)) throw inProgress();
  scope.services.approving.add(claim);
  try {
    const { input } = decoded.context;
    const approval = input.findLast((item) => isApprovalFor(item, approvedId)) as StoredItem;
    const isNamed = Array.isArray(request.input) && request.input.some((item) => item.id === approval.id);
    const sharedId = relatedId(approvedId, "mcp_approval_response") as string;
    const approvalIds = isNamed ? [sharedId, approval.id] : [sharedId];
    const made = await findEarlierCall(scope, id, approvedId, approvalIds, run.approved);
    if (made !== undefined) return await begin(withStoredResult(decoded, run.approved, made));
    // Other requests look the approval up by `sharedId`. A client-chosen id is kept, since a retry repeats it.
    const marked = input.map((item) => (item === approval && !isNamed ? { ...item, id: sharedId } : item));
    return await begin({ ...decoded, context: { ...decoded.context, input: marked } });
  } finally {
    scope.services.approving.delete(claim);
  }
}

async function findEarlierCall(
  { responses }: KeyScope,
  id: string,
  approvedId: string,
  approvalIds: readonly string[],
  { callee, input }: ApprovedCall,
): Promise<McpCallItem | undefined> {
  // A client may have given the same id to another item.
  const approvals = [...(await responses.findItems(approvalIds)).values()].filter((item) =>
    isApprovalFor(item, approvedId),
  );
  // Read the states before the item, since a response ends and stores its output in one write.
  const states = (await Promise.all(approvals.map((item) => responses.findUnendedStates(item.id)))).flat();
  const stored = (await responses.findItems([id])).get(id);
  const call = { server_label: callee.namespace ?? "", name: callee.name, arguments: input };
  if (stored?.type === "mcp_call") {
    if (stored.server_label === call.server_label && stored.name === call.name && stored.arguments === input)
      return stored as McpCallItem;
    throw invalid("input", `the approval of ${JSON.stringify(approvedId)} has been used for another call`);
  }
  if (states.includes("running")) throw inProgress();
  if (!states.includes("interrupted")) return undefined;
  // The response's process died, and the call may or may not have run.
  return {
    type: "mcp_call",
    id,
    status: "incomplete",
    ...call,
    approval_request_id: approvedId,
    output: null,
    error: null,
  };
}

/** Skips the call: the run starts from the stored result, and its reply repeats that call's item. */
function withStoredResult(decoded: DecodedRequest, { callee }: ApprovedCall, made: McpCallItem): DecodedRequest {
  const { run, calls } = decoded;
  const { conversation } = run.source;
  const turns = [...conversation.turns, { kind: "result", callee, text: mcpResultText(made) } as const];
  return {
    ...decoded,
    run: { ...run, approved: undefined, source: { ...run.source, conversation: { ...conversation, turns } } },
    calls: { ...calls, approvedId: undefined, repeated: made },
  };
}
