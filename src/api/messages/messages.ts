import { countPrompt } from "../../model/prompt.ts";
import { validateBody } from "../run/decode/fields.ts";
import { type Exchange, toSseEvent } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { chooseModel, type KeyScope } from "../run/scope.ts";
import { startRun } from "../run/start-run.ts";
import { decodeMessages } from "./decode.ts";
import { MessageEncoder, type ThinkingDisplay } from "./encoder.ts";
import { foldMessage } from "./fold.ts";
import { COUNT_REQUEST, MESSAGES_REQUEST, type MessagesRequest } from "./request.ts";
import type { MessageEvent } from "./wire.ts";

export async function startMessage(
  scope: KeyScope,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<MessageEvent>> {
  const request = await validateBody(MESSAGES_REQUEST, body);
  const { services, seal } = scope;
  const model = chooseModel(services, request.model);
  const { run, omittedTools, containerId } = await decodeMessages(scope, model, request);
  const id = newId("msg");
  const container = { id: containerId, idleSeconds: services.containers.settings.idleSeconds };
  const display = chooseDisplay(scope, request);
  const encoder = new MessageEncoder({ id, model: model.name, container }, display, seal, services.now);
  const order = { id, api: "messages", model, request: run, signals: [hangUp], encoder } as const;
  const { frames, failure } = await startRun(scope, { ...order, fields: request });
  return {
    isStreamed: request.stream === true,
    omittedTools,
    frames,
    fold: async () => ({ body: await foldMessage(frames), problem: failure() }),
    textOf: toSseEvent,
    keepAlive: toSseEvent({ type: "ping" }),
    endMarker: "",
  };
}

export async function countMessage(scope: KeyScope, body: unknown): Promise<object> {
  const request = await validateBody(COUNT_REQUEST, body);
  const model = chooseModel(scope.services, request.model);
  const { run } = await decodeMessages(scope, model, request);
  return { input_tokens: await countPrompt(model, run.source) };
}

/** A client that did not ask for thinking would treat the first block as the answer. */
function chooseDisplay({ services: { settings } }: KeyScope, { thinking }: MessagesRequest): ThinkingDisplay {
  if (!thinking || thinking.type === "disabled") return "none";
  return thinking.display === "omitted" || settings.reasoning === "hidden" ? "omitted" : "shown";
}
