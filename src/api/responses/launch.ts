/** A response's way from a valid request to the store. */
import type { Tool } from "../../../tools/tool.ts";
import { messageOf } from "../../errors.ts";
import { type Backend, secondsOf } from "../backend.ts";
import { invalid } from "../fields.ts";
import type { FiledEvent } from "../files/made.ts";
import { openRun, type StartedRun, startRun } from "../runs.ts";
import { callingOnce } from "./call-once.ts";
import { type Decoded, decodeRequest } from "./decode.ts";
import { initialResponse } from "./echo.ts";
import { ResponseEncoder } from "./encoder.ts";
import type { StoredItem } from "./input.ts";
import { LiveResponse } from "./live-response.ts";
import { ENCRYPTED_CONTENT, viewOf } from "./reasoning-view.ts";
import type { ValidRequest } from "./request.ts";
import type { Context } from "./resolve.ts";
import type { ModelResponse, ResponseEvent, TerminalEvent } from "./wire.ts";

interface Launched extends StartedRun<ResponseEvent> {
  readonly initial: ModelResponse;
  readonly live: LiveResponse;
  readonly omittedTools: readonly string[];
}

/** Rejects a request that cannot be served. From then on, whatever happens is told by the last event. */
export async function launch(
  backend: Backend,
  request: ValidRequest,
  signal: AbortSignal | undefined,
  functions?: Tool,
): Promise<Launched> {
  if (request.background && request.store === false) throw invalid("background", "it needs store to be true");
  const decoded = await decodeRequest(backend, request, functions);
  return callingOnce(backend, request, decoded, (checked) => begin(backend, request, checked, signal));
}

async function begin(
  backend: Backend,
  request: ValidRequest,
  decoded: Decoded,
  signal: AbortSignal | undefined,
): Promise<Launched> {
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
  return { ...startRun(backend, run, encode, [live.signal, signal], filing), initial, live, omittedTools };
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
