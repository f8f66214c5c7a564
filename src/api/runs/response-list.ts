/** `GET /v1/responses`: one key's stored responses, a page at a time. */
import { z } from "zod";
import type { FoundResponse } from "../../store/responses.ts";
import { type Query, toWireList } from "../http/pages.ts";
import type { ModelResponse } from "../responses/wire.ts";
import { validate } from "../run/decode/fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";

const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: z.string().optional(),
});

const INTERRUPTED: ModelResponse["error"] = {
  code: "server_error",
  message: "The server stopped before this response was finished and stored.",
};

/** A response whose process has died is shown as failed. */
export const showInterruption = ({ body, state }: FoundResponse<ModelResponse>): ModelResponse =>
  state === "interrupted" ? { ...body, status: "failed", error: INTERRUPTED } : body;

export async function listResponses(scope: KeyScope, query: Query): Promise<object> {
  const { data, hasMore } = await scope.responses.list(validate(PAGE, query), memoryBudget(scope));
  return toWireList(data.map(showInterruption), (response) => response, hasMore);
}
