import type { Tool } from "../../../tools/tool.ts";
import type { Problem } from "../../errors.ts";
import { countPrompt } from "../../model/prompt.ts";
import type { Backend } from "../backend.ts";
import { COMMENT, DONE, type Exchange, namedEvent, type Reply, type StreamSyntax } from "../exchange.ts";
import { invalid, validateBody } from "../fields.ts";
import { openAiError } from "../http-errors.ts";
import { decodeRequest } from "./decode.ts";
import { launch } from "./launch.ts";
import { REQUEST } from "./request.ts";
import type { ModelResponse, ResponseEvent } from "./wire.ts";

export const RESPONSES_SYNTAX: StreamSyntax<ResponseEvent> = { textOf: namedEvent, keepAlive: COMMENT, farewell: DONE };

export async function startResponse(
  backend: Backend,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<ResponseEvent>> {
  const request = await validateBody(REQUEST, body);
  const { initial, live, frames, trouble, omittedTools } = await launch(
    backend,
    request,
    request.background ? undefined : hangUp,
  );
  const exchange = { ...RESPONSES_SYNTAX, isStreamed: request.stream === true, omittedTools };
  // A response that its client has cancelled is no error.
  const fold = async (): Promise<Reply> =>
    replyOf(await finalResponse(flattened(frames)), live.signal.aborted ? undefined : trouble());
  if (!initial.background) return { ...exchange, frames, fold };

  // A run advances as it is read, and this one's clients only follow what it has published.
  finalResponse(flattened(frames)).catch((error: unknown) =>
    backend.log.error({ err: error }, "background run failed"),
  );
  return { ...exchange, frames: live.follow(0, hangUp), fold: async () => ({ body: initial }) };
}

/** For a caller in this process, who has no use for the background. */
export async function* streamResponse(
  backend: Backend,
  body: unknown,
  signal?: AbortSignal,
  functions?: Tool,
): AsyncGenerator<ResponseEvent> {
  const request = await validateBody(REQUEST, body);
  if (request.background) throw invalid("background", "it needs the server; in a program, do not await the response");
  yield* flattened((await launch(backend, request, signal, functions)).frames);
}

/** The unstreamed reply is the streamed one's last word, so the two cannot differ. */
export async function finalResponse(events: AsyncIterable<ResponseEvent>): Promise<ModelResponse> {
  let last: ResponseEvent | undefined;
  for await (last of events);
  if (last === undefined || !("response" in last)) throw new Error("The run ended without a terminal event.");
  return last.response;
}

export async function countResponse(backend: Backend, body: unknown): Promise<object> {
  const { run } = await decodeRequest(backend, await validateBody(REQUEST, body));
  const input_tokens = await countPrompt(backend.agent.parts.model, run.source, run.maxOutputTokens);
  return { object: "response.input_tokens", input_tokens };
}

/** A response that could not be stored has failed, whatever its run came to. */
function replyOf(response: ModelResponse, trouble: Problem | undefined): Reply {
  const { error } = response;
  const problem = error ? { ...trouble, code: error.code, problem: error.message } : trouble;
  return { body: problem ? { ...response, ...openAiError(problem) } : response, problem };
}

async function* flattened<Frame>(batches: AsyncIterable<readonly Frame[]>): AsyncGenerator<Frame> {
  for await (const batch of batches) yield* batch;
}
