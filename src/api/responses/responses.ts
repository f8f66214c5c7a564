import type { Tool } from "../../../tools/tool.ts";
import type { Problem } from "../../errors.ts";
import { modelForCaller } from "../../model/for-caller.ts";
import { countPrompt } from "../../model/prompt.ts";
import { invalid, validateBody } from "../run/decode/fields.ts";
import { readReasoningSettings } from "../run/decode/other-servers.ts";
import type { StartExchange, UnstreamedReply } from "../run/exchange.ts";
import { checkStorageRoom } from "../run/key-limits.ts";
import type { KeyScope } from "../run/scope.ts";
import { type StartedRun, startRun } from "../run/start-run.ts";
import { openAiError } from "../run/wire-errors.ts";
import { runApprovedOnce } from "./call-once.ts";
import { type DecodedRequest, decodeRequest } from "./decode.ts";
import { initialResponse } from "./echo.ts";
import { RESPONSES_SYNTAX, ResponseEncoder } from "./encoder.ts";
import type { StoredItem } from "./input.ts";
import type { LiveResponse } from "./live-response.ts";
import { chooseView, ENCRYPTED_CONTENT, hiddenView } from "./reasoning-view.ts";
import { ResponseRecorder } from "./recorder.ts";
import { RESPONSE_REQUEST, type ValidRequest } from "./request.ts";
import type { ResolvedInput } from "./resolve.ts";
import type { ModelResponse, ResponseEvent } from "./wire.ts";

export const startResponse: StartExchange<ResponseEvent> = async (scope, body, hangUp) => {
  const request = await validateBody(RESPONSE_REQUEST, body);
  const signal = request.background ? undefined : hangUp;
  const { initial, live, frames, failure, omittedTools, unenforced } = await launch(scope, request, signal);
  const exchange = { ...RESPONSES_SYNTAX, isStreamed: request.stream === true, omittedTools, unenforced };
  // A response that its client has cancelled is no error.
  const fold = async (): Promise<UnstreamedReply> =>
    toReply(await finalResponse(flatten(frames)), live.signal.aborted ? undefined : failure());
  if (!initial.background) return { ...exchange, frames, fold };

  // A run advances only while its frames are read, and a background response's clients read `live` instead.
  finalResponse(flatten(frames)).catch((error: unknown) => scope.log.error({ err: error }, "background run failed"));
  return { ...exchange, frames: live.follow(0, hangUp), fold: async () => ({ body: initial }) };
};

export interface Launched extends StartedRun<ResponseEvent> {
  readonly context: ResolvedInput;
  /** As the model reads them in a follow-up. The list grows as the run goes. */
  readonly outputItems: readonly StoredItem[];
  readonly initial: ModelResponse;
  readonly live: LiveResponse;
  readonly omittedTools: readonly string[];
}

/** Rejects if the request cannot be served. Any later failure is reported in the terminal event. */
export async function launch(
  scope: KeyScope,
  request: ValidRequest,
  signal: AbortSignal | undefined,
  functions?: Tool,
): Promise<Launched> {
  if (request.background && request.store === false) throw invalid("background", "it needs store to be true");
  if (request.store !== false || request.conversation) await checkStorageRoom(scope);
  const summary = request.reasoning?.summary ?? request.reasoning?.generate_summary;
  // With `store: false`, encrypted content is the only way for some clients to send reasoning back.
  const wantsSealed = request.store === false || request.include?.includes(ENCRYPTED_CONTENT) === true;
  const shown = chooseView(scope, Boolean(summary) && summary !== "none", wantsSealed);
  const view = readReasoningSettings(request).isHidden ? hiddenView(scope) : shown;

  async function start(decoded: DecodedRequest): Promise<Launched> {
    const { model, run, context, omittedTools, calls } = decoded;
    const initial = initialResponse(scope, request, decoded, view);
    const encoder = new ResponseEncoder(initial, view, calls, scope.services.now);
    const recorder = new ResponseRecorder(scope, initial, decoded, encoder.storedItems);
    const { live } = recorder;
    const order = { id: initial.id, api: "responses", model, request: run, isStored: initial.store } as const;
    const signals = [live.signal, signal];
    const started = await startRun(scope, { ...order, fields: request, signals, encoder, recorder });
    return { ...started, context, outputItems: encoder.storedItems, initial, live, omittedTools };
  }
  return runApprovedOnce(scope, await decodeRequest(scope, request, functions), start);
}

/** Checks a request and resolves its input, and generates nothing. */
export async function prepareResponse(
  scope: KeyScope,
  request: ValidRequest,
): Promise<Pick<Launched, "initial" | "context">> {
  const decoded = await decodeRequest(scope, request);
  const initial = initialResponse(scope, { ...request, store: false }, decoded, chooseView(scope, false, false));
  return { initial, context: decoded.context };
}

/** The library's entry point. It does not support background responses. */
export async function* streamResponse(
  scope: KeyScope,
  body: unknown,
  signal?: AbortSignal,
  functions?: Tool,
): AsyncGenerator<ResponseEvent> {
  const request = await validateBody(RESPONSE_REQUEST, body);
  if (request.background) throw invalid("background", "it needs the server; in a program, do not await the response");
  yield* flatten((await launch(scope, request, signal, functions)).frames);
}

/** The unstreamed reply is the response in the stream's last event, so the two cannot differ. */
export async function finalResponse(events: AsyncIterable<ResponseEvent>): Promise<ModelResponse> {
  let last: ResponseEvent | undefined;
  for await (last of events);
  if (last === undefined || !("response" in last)) throw new Error("The run ended without a terminal event.");
  return last.response;
}

export async function countResponse(scope: KeyScope, body: unknown, signal?: AbortSignal): Promise<object> {
  const { model, run } = await decodeRequest(scope, await validateBody(RESPONSE_REQUEST, body));
  const input_tokens = await countPrompt(
    modelForCaller(model, { key: scope.key, signal }),
    run.source,
    run.maxOutputTokens,
  );
  return { object: "response.input_tokens", input_tokens };
}

/** The response's own error comes first, since storing it can fail after a successful run. */
export function toReply(response: ModelResponse, failure: Problem | undefined): UnstreamedReply {
  const { error } = response;
  const problem = error ? { ...failure, code: error.code, problem: error.message } : failure;
  return { body: problem ? { ...response, ...openAiError(problem) } : response, problem };
}

export async function* flatten<Frame>(batches: AsyncIterable<readonly Frame[]>): AsyncGenerator<Frame> {
  for await (const batch of batches) yield* batch;
}
