import { countPrompt } from "../../model/prompt.ts";
import { validateBody } from "../run/decode/fields.ts";
import { type StartExchange, toSseEvent } from "../run/exchange.ts";
import { newId } from "../run/ids.ts";
import { chooseModel, type KeyScope } from "../run/scope.ts";
import { startRun } from "../run/start-run.ts";
import { decodeMessages } from "./decode.ts";
import { MessageEncoder, type ThinkingDisplay } from "./encoder.ts";
import { COUNT_REQUEST, MESSAGES_REQUEST, type MessagesRequest } from "./request.ts";
import type { Block, BlockDelta, MessageEvent } from "./wire.ts";

export const startMessage: StartExchange<MessageEvent> = async (scope, body, hangUp) => {
  const request = await validateBody(MESSAGES_REQUEST, body);
  const { services, seal } = scope;
  const model = chooseModel(services, request.model);
  const { run, omittedTools, containerId } = await decodeMessages(scope, model, request);
  const id = newId("msg");
  const container = { id: containerId, idleSeconds: services.containers.settings.idleSeconds };
  const display = chooseDisplay(scope, request);
  const encoder = new MessageEncoder({ id, model: model.name, container, display, seal, now: services.now });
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
};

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

/** Builds the unstreamed reply. A call's input is spliced in as JSON text, since parsing would round its numbers. */
async function foldMessage(frames: AsyncIterable<readonly MessageEvent[]>): Promise<string> {
  const content: string[] = [];
  const fields = {};
  let block: Block | undefined;
  let input = "";
  for await (const batch of frames) {
    for (const event of batch) {
      if (event.type === "content_block_start") [block, input] = [event.content_block, ""];
      else if (event.type === "content_block_delta") {
        if (event.delta.type === "input_json_delta") input += event.delta.partial_json;
        else addText(block, event.delta);
      } else if (event.type === "content_block_stop" && block !== undefined)
        content.push("input" in block ? withJson(block, "input", input) : JSON.stringify(block));
      else if (event.type === "message_start") Object.assign(fields, event.message);
      else if (event.type === "error") Object.assign(fields, event);
      else if (event.type === "message_delta") {
        const { type: _, delta, ...totals } = event;
        Object.assign(fields, delta, totals);
      }
    }
  }
  return "content" in fields ? withJson(fields, "content", `[${content.join()}]`) : JSON.stringify(fields);
}

/** Appends a field whose value is already JSON text. The object must have another field. */
const withJson = (object: object, field: string, json: string): string =>
  `${JSON.stringify({ ...object, [field]: undefined }).slice(0, -1)},"${field}":${json}}`;

function addText(block: Block | undefined, delta: BlockDelta): void {
  if (block?.type === "text" && delta.type === "text_delta") block.text += delta.text;
  if (block?.type === "text" && delta.type === "citations_delta")
    block.citations = [...(block.citations ?? []), delta.citation];
  if (block?.type === "thinking" && delta.type === "thinking_delta") block.thinking += delta.thinking;
  if (block?.type === "thinking" && delta.type === "signature_delta") block.signature = delta.signature;
}
