import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { orUndefined } from "../or-undefined.ts";
import { ClippedText } from "../sandbox/clipped-text.ts";
import type { ToolResult } from "../tool.ts";
import type { Redact } from "./server.ts";

/** Above any token budget. It spares the tokenizer, which all runs share, from counting megabytes. */
const MAX_OUTPUT_CHARACTERS: number = 500_000;

function leftOut(what: string, mimeType: string | undefined, base64: string): string {
  return `[${what} left out: ${mimeType ?? "unknown type"}, ${Buffer.byteLength(base64, "base64")} bytes]`;
}

function renderBlock(block: ContentBlock): string {
  switch (block.type) {
    case "text":
      return block.text;
    case "image":
    case "audio":
      return leftOut(block.type, block.mimeType, block.data);
    case "resource_link":
      return `[link to ${block.name}: ${block.uri}]${block.description ? ` ${block.description}` : ""}`;
    case "resource": {
      const { resource } = block;
      if ("text" in resource) return `[resource ${resource.uri}]\n${resource.text}`;
      return leftOut(`resource ${resource.uri}`, resource.mimeType, resource.blob);
    }
  }
}

/** The protocol asks servers to repeat structured content as text. The model should not pay for it twice. */
function repeats(content: readonly ContentBlock[], structured: unknown): boolean {
  const texts = content.map(renderBlock);
  const parsed = texts.map((text) => orUndefined(() => JSON.parse(text)));
  // Python's SDK wraps a plain return value as `result`, and the reference servers wrap theirs as `content`.
  const forms = [content, ...texts, ...parsed].flatMap((it) => [it, { result: it }, { content: it }]);
  return forms.some((form) => isDeepStrictEqual(form, structured));
}

export function clipped(output: string): string {
  const text = new ClippedText(MAX_OUTPUT_CHARACTERS);
  text.append(output);
  return text.toString();
}

export function toToolResult({ content, structuredContent, isError }: CallToolResult, hide: Redact): ToolResult {
  const parts = content.map(renderBlock);
  if (structuredContent !== undefined && !repeats(content, structuredContent)) {
    parts.push(JSON.stringify(structuredContent));
  }
  const silence = isError ? "[ERROR] The call failed, and gave no reason." : "The call succeeded, with no output.";
  return { output: clipped(hide(parts.join("\n"))) || silence, failed: isError === true };
}
