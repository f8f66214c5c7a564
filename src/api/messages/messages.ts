import { countPrompt } from "../../model/prompt.ts";
import type { Backend } from "../backend.ts";
import { type Exchange, namedEvent, type Reply } from "../exchange.ts";
import { validate } from "../fields.ts";
import { type AnthropicError, statusOf } from "../http-errors.ts";
import { newId } from "../ids.ts";
import { openRun, startRun } from "../runs.ts";
import { decodeMessages } from "./decode.ts";
import { MessageEncoder, type ThinkingDisplay } from "./encoder.ts";
import { COUNT_REQUEST, type MessagesRequest, REQUEST } from "./request.ts";
import type { Block, BlockDelta, MessageEvent } from "./wire.ts";

export async function startMessage(
  backend: Backend,
  body: unknown,
  hangUp: AbortSignal,
): Promise<Exchange<MessageEvent>> {
  const request = validate(REQUEST, body);
  const { run, omittedTools, containerId } = await decodeMessages(backend, request);
  const id = newId("msg");
  const context = await openRun(backend, run, { id, api: "messages" }, hangUp);
  const container = { id: containerId, idleSeconds: backend.agent.parts.containers.settings.idleSeconds };
  const envelope = { id, model: backend.card.id, container };
  const encoder = new MessageEncoder(envelope, displayOf(backend, request), backend.seal, backend.now);
  const frames = startRun(backend, context, (event) => encoder.encode(event), [hangUp], { containerId });
  return {
    isStreamed: request.stream === true,
    omittedTools,
    frames,
    fold: () => fold(frames),
    textOf: namedEvent,
    keepAlive: namedEvent({ type: "ping" }),
    farewell: "",
  };
}

export async function countMessage(backend: Backend, body: unknown): Promise<object> {
  const { run } = await decodeMessages(backend, validate(COUNT_REQUEST, body));
  return { input_tokens: await countPrompt(backend.agent.parts.model, run.source) };
}

/** A client that did not ask for thinking takes the first block for the answer. */
function displayOf({ settings }: Backend, { thinking }: MessagesRequest): ThinkingDisplay {
  if (!thinking || thinking.type === "disabled") return "none";
  return thinking.display === "omitted" || settings.reasoning === "hidden" ? "omitted" : "shown";
}

async function fold(frames: AsyncIterable<readonly MessageEvent[]>): Promise<Reply> {
  const content: Block[] = [];
  const message = {};
  let json = "";
  let failure: AnthropicError | undefined;
  for await (const batch of frames) {
    for (const event of batch) {
      const block = content.at(-1);
      if (event.type === "message_start") Object.assign(message, event.message, { content });
      else if (event.type === "content_block_start") content.push(event.content_block);
      else if (event.type === "content_block_delta" && event.delta.type === "input_json_delta")
        json += event.delta.partial_json;
      else if (event.type === "content_block_delta") addText(block, event.delta);
      else if (event.type === "content_block_stop" && block !== undefined && "input" in block)
        [block.input, json] = [JSON.parse(json), ""];
      else if (event.type === "error") failure = event;
      else if (event.type === "message_delta") {
        const { type: _, delta, ...totals } = event;
        Object.assign(message, delta, totals);
      }
    }
  }
  // The rounds that did run were paid for, so their usage goes with the error.
  return { status: failure ? statusOf(failure.error) : 200, body: { ...message, ...failure } };
}

function addText(block: Block | undefined, delta: BlockDelta): void {
  if (block?.type === "text" && delta.type === "text_delta") block.text += delta.text;
  if (block?.type === "text" && delta.type === "citations_delta")
    block.citations = [...(block.citations ?? []), delta.citation];
  if (block?.type === "thinking" && delta.type === "thinking_delta") block.thinking += delta.thinking;
  if (block?.type === "thinking" && delta.type === "signature_delta") block.signature = delta.signature;
}
