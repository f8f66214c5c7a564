/** The turns of a conversation, and where it stands after them. */
import type { ModelResponse } from "../../api/responses/wire.ts";
import type { WireRun } from "../../api/runs/wire.ts";

export type UserInput<Attachment = File> =
  | { readonly text: string; readonly files: readonly Attachment[] }
  | { readonly approvalId: string; readonly isApproved: boolean };

/** What outlasts a reload. The rest is read from the server again. */
export interface SavedTurn {
  readonly input: UserInput<{ readonly name: string }>;
  readonly responseId?: string;
}

export interface ChatTurn extends SavedTurn {
  readonly isRunning: boolean;
  readonly response?: ModelResponse;
  /** Its rounds, as far as the ledger has them. */
  readonly run?: WireRun;
  readonly error?: Error;
}

export interface OpenApproval {
  readonly id: string;
  /** It was approved, and no reply said what became of the call. To deny it now could tell the model a falsehood. */
  readonly wasApproved: boolean;
}

export const toSavedTurn = ({ input, responseId }: ChatTurn): SavedTurn => ({
  input: "files" in input ? { ...input, files: input.files.map(({ name }) => ({ name })) } : input,
  responseId,
});

/** A response that was cancelled or failed is left out, unless it made an approved call, which may have changed something. */
export function isInHistory({ status, output }: ModelResponse): boolean {
  if (status === "completed" || status === "incomplete") return true;
  return status !== "in_progress" && output.some((item) => item.type === "mcp_call" && item.approval_request_id);
}

/** The response that the next turn goes on from. */
export const findLatestResponse = (turns: readonly ChatTurn[]): ModelResponse | undefined =>
  turns.findLast(({ response }) => response !== undefined && isInHistory(response))?.response;

export function findOpenApproval(turns: readonly ChatTurn[]): OpenApproval | undefined {
  const request = findLatestResponse(turns)?.output.find(({ type }) => type === "mcp_approval_request");
  if (request === undefined) return undefined;
  const { id } = request;
  const wasApproved = turns.some(({ input }) => "approvalId" in input && input.approvalId === id && input.isApproved);
  return { id, wasApproved };
}
