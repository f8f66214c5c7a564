import { modelForCaller } from "../../model/for-caller.ts";
import { countPrompt } from "../../model/prompt.ts";
import { chooseModel } from "../run/choose-model.ts";
import { validateBody } from "../run/decode/fields.ts";
import { type StartExchange, toSseEvent } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { type StartOptions, startRun } from "../run/start-run.ts";
import { decodeMessages } from "./decode.ts";
import { MessageEncoder, type ThinkingDisplay } from "./encoder.ts";
import { InputRecorder } from "./exact-inputs.ts";
import { foldMessage } from "./fold.ts";
import { HiddenReasoningRecorder } from "./hidden-reasoning.ts";
import { COUNT_REQUEST, MESSAGES_REQUEST, type MessagesRequest } from "./request.ts";
import { openThread, type Thread, ThreadRecorder } from "./threads.ts";
import type { MessageEvent } from "./wire.ts";

export const startMessage: StartExchange<MessageEvent> = async (scope, body, hangUp) => {
  const request = await validateBody(MESSAGES_REQUEST, body);
  const { services, seal } = scope;
  const model = chooseModel(scope, request.model);
  const thread = await openThread(scope, request, body);
  const decoded = await decodeMessages(scope, model, thread?.request ?? request, thread?.earlier ?? []);
  const { run, omittedTools, containerId, carried } = decoded;
  const id = newId("msg");
  const container = { id: containerId, idleSeconds: services.containers.settings.idleSeconds };
  const display = chooseDisplay(scope, request);
  const appliedEdits = request.context_management ? decoded.appliedEdits : undefined;
  const encoder = new MessageEncoder({
    id,
    model: model.name,
    container,
    display,
    appliedEdits,
    carried,
    seal,
    now: services.now,
  });
  const order = { id, api: "messages", model, request: run, signals: [hangUp], encoder } as const;
  const recorder = createRecorder(scope, id, thread, display);
  const { frames, failure } = await startRun(scope, {
    ...order,
    fields: request,
    recorder,
    isStored: thread !== undefined,
  });
  return {
    isStreamed: request.stream === true,
    omittedTools,
    frames,
    fold: async () => ({ body: await foldMessage(frames), problem: failure() }),
    textOf: toSseEvent,
    keepAlive: toSseEvent({ type: "ping" }),
    endMarker: "",
  };
};

export async function countMessage(scope: KeyScope, body: unknown, signal?: AbortSignal): Promise<object> {
  const request = await validateBody(COUNT_REQUEST, body);
  const model = chooseModel(scope, request.model);
  const thread = await openThread(scope, request, body);
  const counted = { ...(thread?.request ?? request), compaction: null };
  const { run, appliedEdits } = await decodeMessages(scope, model, counted, thread?.earlier ?? []);
  // A count runs nothing, so it is of the prompt before any compaction or truncation.
  const input_tokens = await countPrompt(modelForCaller(model, { key: scope.key, signal }), {
    ...run.source,
    truncates: false,
  });
  if (!request.context_management) return { input_tokens };
  const original_input_tokens = appliedEdits.reduce((sum, edit) => sum + edit.cleared_input_tokens, input_tokens);
  return { input_tokens, context_management: { original_input_tokens } };
}

function createRecorder(
  scope: KeyScope,
  id: string,
  thread: Thread | undefined,
  display: ThinkingDisplay,
): StartOptions<MessageEvent>["recorder"] {
  const inputs = new InputRecorder(scope);
  const messages = thread && new ThreadRecorder(scope, id, thread);
  // A thread keeps the reasoning itself.
  const reasoning = display === "none" && thread === undefined ? new HiddenReasoningRecorder(scope) : undefined;
  return {
    record(event, frames) {
      const passOn = (): MessageEvent[] | Promise<MessageEvent[]> => messages?.record(event, frames) ?? frames;
      const writes = [inputs.record(frames), reasoning?.record(event, frames)];
      return writes.some(Boolean) ? Promise.all(writes).then(passOn) : passOn();
    },
  };
}

/** A client that did not ask for thinking would treat the first block as the answer. */
function chooseDisplay({ services: { settings } }: KeyScope, { thinking }: MessagesRequest): ThinkingDisplay {
  if (!thinking || thinking.type === "disabled") return "none";
  return thinking.display === "omitted" || settings.reasoning === "hidden" ? "omitted" : "shown";
}
