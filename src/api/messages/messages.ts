import { countPrompt } from "../../model/prompt.ts";
import type { Backend } from "../backend.ts";
import { type Exchange, namedEvent } from "../exchange.ts";
import { validateBody } from "../fields.ts";
import { newId } from "../ids.ts";
import { openRun, startRun } from "../runs.ts";
import { decodeMessages } from "./decode.ts";
import { MessageEncoder, type ThinkingDisplay } from "./encoder.ts";
import { wholeMessage } from "./fold.ts";
import { COUNT_REQUEST, type MessagesRequest, REQUEST } from "./request.ts";
import type { MessageEvent } from "./wire.ts";

export async function startMessage(
  backend: Backend,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<MessageEvent>> {
  const request = await validateBody(REQUEST, body);
  const { run, omittedTools, containerId } = await decodeMessages(backend, request);
  const id = newId("msg");
  const context = await openRun(backend, run, { id, api: "messages" }, hangUp);
  const container = { id: containerId, idleSeconds: backend.agent.parts.containers.settings.idleSeconds };
  const envelope = { id, model: backend.card.id, container };
  const encoder = new MessageEncoder(envelope, displayOf(backend, request), backend.seal, backend.now);
  const { frames, trouble } = startRun(backend, context, (event) => encoder.encode(event), [hangUp], { containerId });
  return {
    isStreamed: request.stream === true,
    omittedTools,
    frames,
    fold: async () => ({ body: await wholeMessage(frames), problem: trouble() }),
    textOf: namedEvent,
    keepAlive: namedEvent({ type: "ping" }),
    farewell: "",
  };
}

export async function countMessage(backend: Backend, body: unknown): Promise<object> {
  const { run } = await decodeMessages(backend, await validateBody(COUNT_REQUEST, body));
  return { input_tokens: await countPrompt(backend.agent.parts.model, run.source) };
}

/** A client that did not ask for thinking takes the first block for the answer. */
function displayOf({ settings }: Backend, { thinking }: MessagesRequest): ThinkingDisplay {
  if (!thinking || thinking.type === "disabled") return "none";
  return thinking.display === "omitted" || settings.reasoning === "hidden" ? "omitted" : "shown";
}
