import type { Block, BlockDelta, MessageEvent } from "./wire.ts";

/** Puts blocks together from their events. */
export class BlockFolder {
  #block: Block | undefined;
  #input: string = "";

  /** Returns a block that has ended. A call's input comes as JSON text, since parsing would round its numbers. */
  read(event: MessageEvent): { block: Block; input: string } | undefined {
    const block = this.#block;
    if (event.type === "content_block_start") [this.#block, this.#input] = [{ ...event.content_block }, ""];
    if (event.type === "content_block_delta") {
      if (event.delta.type === "input_json_delta") this.#input += event.delta.partial_json;
      else addDelta(block, event.delta);
    }
    return event.type === "content_block_stop" && block !== undefined ? { block, input: this.#input } : undefined;
  }
}

function addDelta(block: Block | undefined, delta: BlockDelta): void {
  if (block?.type === "text" && delta.type === "text_delta") block.text += delta.text;
  if (block?.type === "text" && delta.type === "citations_delta")
    block.citations = [...(block.citations ?? []), delta.citation];
  if (block?.type === "thinking" && delta.type === "thinking_delta") block.thinking += delta.thinking;
  if (block?.type === "thinking" && delta.type === "signature_delta") block.signature = delta.signature;
  if (block?.type === "compaction" && delta.type === "compaction_delta")
    [block.content, block.encrypted_content] = [delta.content, delta.encrypted_content];
}

/** Builds the unstreamed reply, as JSON text. */
export async function foldMessage(frames: AsyncIterable<readonly MessageEvent[]>): Promise<string> {
  const folder = new BlockFolder();
  const content: string[] = [];
  const fields = {};
  for await (const batch of frames) {
    for (const event of batch) {
      const { block, input = "" } = folder.read(event) ?? {};
      if (block !== undefined) content.push("input" in block ? withJson(block, "input", input) : JSON.stringify(block));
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
