import type { Tool } from "../../../tools/tool.ts";
import { messageOf } from "../../errors.ts";
import { countPrompt } from "../../model/prompt.ts";
import { type Backend, secondsOf } from "../backend.ts";
import { COMMENT, DONE, type Exchange, namedEvent, type Reply, type StreamSyntax } from "../exchange.ts";
import { invalid, validate } from "../fields.ts";
import type { FiledEvent } from "../files/made.ts";
import { openAiError, statusOf } from "../http-errors.ts";
import { openRun, SHUTDOWN, startRun } from "../runs.ts";
import { decodeRequest } from "./decode.ts";
import { initialResponse } from "./echo.ts";
import { ResponseEncoder } from "./encoder.ts";
import type { StoredItem } from "./input.ts";
import { LiveResponse } from "./live-response.ts";
import { ENCRYPTED_CONTENT, viewOf } from "./reasoning-view.ts";
import { REQUEST, type ValidRequest } from "./request.ts";
import type { Context } from "./resolve.ts";
import type { ModelResponse, ResponseEvent, TerminalEvent } from "./wire.ts";

export const RESPONSES_SYNTAX: StreamSyntax<ResponseEvent> = { textOf: namedEvent, keepAlive: COMMENT, farewell: DONE };

export async function startResponse(
  backend: Backend,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<ResponseEvent>> {
  const request = validate(REQUEST, body);
  const { initial, live, frames, omittedTools } = await launch(
    backend,
    request,
    request.background ? undefined : hangUp,
  );
  const exchange = { ...RESPONSES_SYNTAX, isStreamed: request.stream === true, omittedTools };
  if (!initial.background)
    return { ...exchange, frames, fold: async () => replyOf(await finalResponse(flattened(frames)), live) };

  // A run advances as it is read, and this one's clients only follow what it has published.
  finalResponse(flattened(frames)).catch((error: unknown) =>
    backend.log.error({ err: error }, "background run failed"),
  );
  return { ...exchange, frames: live.follow(0, hangUp), fold: async () => ({ status: 200, body: initial }) };
}

/** For a caller in this process, who has no use for the background. */
export async function* streamResponse(
  backend: Backend,
  body: unknown,
  signal?: AbortSignal,
  functions?: Tool,
): AsyncGenerator<ResponseEvent> {
  const request = validate(REQUEST, body);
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
  const { run } = await decodeRequest(backend, validate(REQUEST, body));
  const input_tokens = await countPrompt(backend.agent.parts.model, run.source, run.maxOutputTokens);
  return { object: "response.input_tokens", input_tokens };
}

interface Launched {
  readonly initial: ModelResponse;
  readonly live: LiveResponse;
  readonly frames: AsyncIterable<ResponseEvent[]>;
  readonly omittedTools: readonly string[];
}

/** Rejects a request that cannot be served. From then on, whatever happens is told by the last event. */
async function launch(
  backend: Backend,
  request: ValidRequest,
  signal: AbortSignal | undefined,
  functions?: Tool,
): Promise<Launched> {
  if (request.background && request.store === false) throw invalid("background", "it needs store to be true");
  const decoded = await decodeRequest(backend, request, functions);
  const { context, omittedTools, calls } = decoded;
  const summary = request.reasoning?.summary;
  // Without the store, a client that drops reasoning it cannot point to has no other way to carry it.
  const wantsSealed = request.store === false || request.include?.includes(ENCRYPTED_CONTENT) === true;
  const view = viewOf(backend, Boolean(summary) && summary !== "none", wantsSealed);
  const initial = initialResponse(backend, request, decoded, view);
  const run = await openRun(backend, decoded.run, { id: initial.id, api: "responses" }, signal);

  const live = new LiveResponse();
  if (initial.store) {
    await backend.responses.begin(initial, context.input, context.lineage).catch(async (error: unknown) => {
      await backend.agent.abandon(run);
      throw error;
    });
    backend.live.set(initial.id, live);
  }
  const encoder = new ResponseEncoder(initial, view, calls, () => secondsOf(backend.now()));
  const published = (events: ResponseEvent[]): ResponseEvent[] => {
    if (initial.background) live.publish(events);
    return events;
  };
  const finish = async (events: ResponseEvent[]): Promise<ResponseEvent[]> => {
    const terminal = events.pop() as TerminalEvent;
    published(events);
    const last = published([await kept(backend, context, terminal, encoder.kept, live)]);
    backend.live.delete(initial.id);
    live.end();
    return [...events, ...last];
  };
  const encode = (event: FiledEvent): ResponseEvent[] | Promise<ResponseEvent[]> =>
    (event.type === "runEnd" ? finish : published)(encoder.encode(event));
  const filing = { containerId: calls.containerId, isStored: initial.store };
  const frames = startRun(backend, run, encode, [live.signal, signal], filing);
  return { initial, live, frames, omittedTools };
}

/** A response is on disk before its client hears that it ended. If it cannot be, it fails, with its output and usage. */
async function kept(
  { responses, conversations, log }: Backend,
  { input, lineage }: Context,
  terminal: TerminalEvent,
  output: readonly StoredItem[],
  live: LiveResponse,
): Promise<ResponseEvent> {
  const { response } = terminal;
  // An exchange that was cancelled or failed stays out of its conversation, so that it can be tried again.
  const joins =
    response.status === "completed" || response.status === "incomplete" ? lineage.conversation?.id : undefined;
  try {
    const isThere = joins !== undefined && (await conversations.find(joins)) !== undefined;
    const events = response.background ? [...live.events, terminal] : undefined;
    if (response.store)
      await responses.end(
        response,
        output,
        events,
        isThere ? conversations.appending(joins, [...input, ...output]) : [],
      );
    else if (isThere) await conversations.append(joins, [...input, ...output]);
    return terminal;
  } catch (cause) {
    const error = { code: "storage_failed", message: `The response could not be stored. ${messageOf(cause)}` };
    log.error({ response: response.id }, error.message);
    return { ...terminal, type: "response.failed", response: { ...response, status: "failed", error } };
  }
}

function replyOf(response: ModelResponse, live: LiveResponse): Reply {
  const isShutdown = response.status === "cancelled" && !live.signal.aborted;
  const problem = response.error
    ? { code: response.error.code, problem: response.error.message }
    : isShutdown && SHUTDOWN;
  // The rounds that did run were paid for, so their usage goes with the error.
  return problem
    ? { status: statusOf(problem), body: { ...response, ...openAiError(problem) } }
    : { status: 200, body: response };
}

async function* flattened<Frame>(batches: AsyncIterable<readonly Frame[]>): AsyncGenerator<Frame> {
  for await (const batch of batches) yield* batch;
}
