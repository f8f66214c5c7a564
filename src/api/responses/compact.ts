/** `POST /v1/responses/compact`: a run that only compacts. */
import { invalid, validateBody } from "../run/decode/fields.ts";
import type { StartExchange, UnstreamedReply } from "../run/exchange.ts";
import { RESPONSES_SYNTAX } from "./encoder.ts";
import type { StoredItem } from "./input.ts";
import { RESPONSE_REQUEST, type ValidRequest } from "./request.ts";
import { finalResponse, flatten, launch, toReply } from "./responses.ts";
import type { ResponseEvent } from "./wire.ts";

export const startCompaction: StartExchange<ResponseEvent> = async (scope, body, hangUp) => {
  const given = await validateBody(RESPONSE_REQUEST, body);
  if (!given.input?.length && !given.previous_response_id)
    throw invalid("input", "expected a history to compact, or previous_response_id");
  if (given.conversation) throw invalid("conversation", "it is compacted by context_management, in a response");
  const items = typeof given.input === "string" ? [{ role: "user" as const, content: given.input }] : given.input;
  const input: ValidRequest["input"] = [...(items ?? []), { type: "compaction_trigger" }];
  const { frames, failure, context } = await launch(
    scope,
    { ...given, input, store: false, background: false },
    hangUp,
  );

  async function fold(): Promise<UnstreamedReply> {
    const response = await finalResponse(flatten(frames));
    const { id, created_at, usage, receipt, incomplete_details: stopped } = response;
    if (response.status === "incomplete") {
      const problem = `The summary was not finished: ${stopped?.reason}.`;
      return toReply({ ...response, error: { code: stopped?.reason ?? "", message: problem } }, undefined);
    }
    if (response.status !== "completed") return toReply(response, failure());
    const messages = [...context.earlier, ...context.input].flatMap(toUserMessage);
    const output = [...messages, ...response.output.filter(({ type }) => type === "compaction")];
    return { body: { id, object: "response.compaction", created_at, output, usage, receipt } };
  }
  return { ...RESPONSES_SYNTAX, isStreamed: false, frames, fold };
};

function toUserMessage(item: StoredItem): object[] {
  if (item.type !== "message" || item.role !== "user") return [];
  const { content } = item;
  if (typeof content === "string") return [{ ...item, content: [{ type: "input_text", text: content }] }];
  // The compaction item has the bytes of inline files, and the two together could be too large to send back.
  const parts = content.filter((part) => part.type !== "input_file" || !part.file_data);
  return parts.length === 0 ? [] : [{ ...item, content: parts }];
}
