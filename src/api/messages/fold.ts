import type { Block, BlockDelta, MessageEvent } from "./wire.ts";

/** Builds the unstreamed reply. A call's input is spliced in as JSON text, since parsing would round its numbers. */
export async function foldMessage(frames: AsyncIterable<readonly MessageEvent[]>): Promise<string> {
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
