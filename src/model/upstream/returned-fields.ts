/** Fields that mean nothing here, and that a provider demands back with the call that they came with. */
import { isJsonObject, type Json, type JsonObject } from "../../../harmony/message.ts";

/** Gemini's, LiteLLM's and Copilot's. */
const ON_CALL: readonly string[] = ["extra_content", "provider_specific_fields", "thought_signature"];
const ON_MESSAGE: readonly string[] = ["extra_content", "reasoning_opaque"];
/** OpenRouter's and LiteLLM's lists of reasoning blocks. A stream sends each block in pieces. */
const BLOCK_LISTS: readonly string[] = ["reasoning_details", "thinking_blocks"];
const BLOCK_TEXTS: readonly string[] = ["text", "summary", "thinking"];

type Fields = Record<string, unknown>;

const isFilled = (value: unknown): boolean => Boolean(value) && Object.keys(Object(value)).length > 0;

const pick = (source: Fields, names: readonly string[]): Fields =>
  Object.fromEntries(names.filter((name) => isFilled(source[name])).map((name) => [name, source[name]]));

export const pickCallFields = (call: Fields): Fields => pick(call, ON_CALL);
export const pickMessageFields = (message: Fields): Fields => pick(message, [...ON_MESSAGE, ...BLOCK_LISTS]);

const isSigned = (block: JsonObject): boolean => Boolean(block.signature || block.data);

function addBlock(blocks: JsonObject[], piece: JsonObject): void {
  const last = blocks.at(-1);
  if (last === undefined || isSigned(last) || last.type !== piece.type || last.index !== piece.index) {
    blocks.push(piece);
    return;
  }
  const texts = BLOCK_TEXTS.filter((name) => typeof last[name] === "string").map((name): [string, Json] => [
    name,
    `${last[name]}${piece[name] ?? ""}`,
  ]);
  blocks[blocks.length - 1] = { ...last, ...piece, ...Object.fromEntries(texts) };
}

/** Gathers the fields of one message from its chunks. */
export class MessageFields {
  readonly #plain: Fields = {};
  readonly #lists: Map<string, JsonObject[]> = new Map();

  /** Blocks that are not signed only repeat the reasoning, which goes back anyway. */
  get gathered(): Fields {
    return { ...this.#plain, ...Object.fromEntries([...this.#lists].filter(([, blocks]) => blocks.some(isSigned))) };
  }

  add(fields: Fields = {}): void {
    for (const [name, value] of Object.entries(fields)) {
      if (!Array.isArray(value)) {
        this.#plain[name] = value;
        continue;
      }
      const blocks = this.#lists.get(name) ?? [];
      this.#lists.set(name, blocks);
      for (const piece of value.filter(isJsonObject)) addBlock(blocks, piece);
    }
  }
}
