/** Runs an approved MCP call at most once, even if the client retries the request after a timeout or a 500. */
import type { ApprovedCall } from "../../agent/request.ts";
import { RuntimeError } from "../../errors.ts";
import type { CallRecord } from "../../store/approvals.ts";
import { invalid } from "../run/decode/fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import type { DecodedRequest } from "./decode.ts";
import { relatedId } from "./input.ts";
import { type McpCallItem, mcpResultText } from "./server-tools.ts";

type CallFields = Pick<McpCallItem, "server_label" | "name" | "arguments" | "approval_request_id">;

const inProgress = (): RuntimeError =>
  new RuntimeError({
    code: "conflict",
    problem: "Another request with this approval is in progress.",
    remedy: "Try again when it has ended, to get that call's result.",
    retryAfterSeconds: 1,
  });

const usedForAnother = (approvedId: string): RuntimeError =>
  invalid("input", `the approval of ${JSON.stringify(approvedId)} has been used for another call`);

const describeCall = (call: CallFields): string => JSON.stringify([call.server_label, call.name, call.arguments]);

/** If `begin` rejects, the call has not been made. Otherwise the run's recorder settles the claim. */
export async function runApprovedOnce<Begun>(
  scope: KeyScope,
  decoded: DecodedRequest,
  begin: (decoded: DecodedRequest) => Promise<Begun>,
): Promise<Begun> {
  const { approved } = decoded.run;
  const { approvedId } = decoded.calls;
  if (approved === undefined || approvedId === undefined) return begin(decoded);
  const { callee, input } = approved;
  const call = {
    server_label: callee.namespace ?? "",
    name: callee.name,
    arguments: input,
    approval_request_id: approvedId,
  };
  const repeat = (made: McpCallItem): Promise<Begun> => begin(withStoredResult(decoded, approved, made));

  // Earlier releases recorded a call only by its item.
  const ownId = relatedId(approvedId, "mcp_call");
  const stored = await findStoredCall(scope, ownId, call);
  if (stored !== undefined) return repeat(stored);

  // A client that makes up its own ids may give one to several calls.
  const approvalId = ownId === undefined ? `${approvedId} ${describeCall(call)}` : approvedId;
  const outcome = await scope.services.approvals.claim(scope.key ?? "", approvalId, describeCall(call));
  switch (outcome.kind) {
    case "running":
      throw inProgress();
    case "usedForAnother":
      throw usedForAnother(approvedId);
    case "used": {
      const made = outcome.made ?? { id: ownId ?? newId("mcp"), status: "incomplete" };
      return repeat((await findStoredCall(scope, made.id, call)) ?? withoutResult(call, made));
    }
    case "claimed":
      return begin({ ...decoded, context: { ...decoded.context, claim: outcome.claim } }).catch(
        async (error: unknown) => {
          await Promise.allSettled([outcome.claim.settle(undefined)]);
          throw error;
        },
      );
  }
}

async function findStoredCall(
  scope: KeyScope,
  id: string | undefined,
  call: CallFields,
): Promise<McpCallItem | undefined> {
  if (id === undefined) return undefined;
  const stored = (await scope.responses.findItems([id], memoryBudget(scope))).get(id);
  if (stored?.type !== "mcp_call") return undefined;
  if (describeCall(stored as McpCallItem) !== describeCall(call)) throw usedForAnother(call.approval_request_id ?? "");
  return stored as McpCallItem;
}

const withoutResult = (call: CallFields, { id, status }: CallRecord): McpCallItem => ({
  type: "mcp_call",
  id,
  status: status as McpCallItem["status"],
  ...call,
  output: null,
  error: null,
});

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
