import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { styleText } from "node:util";

/** Money is text in JSON, since a number there would lose digits. */
export function printJson(value: unknown): void {
  const json = JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));
  // JSON leaves these control characters as they are, and a terminal obeys them.
  console.log(json.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`));
}

/** To a file, or else to standard output, whose reader may leave early, as `head` does. */
export async function writeOut(chunks: AsyncIterable<string> | Iterable<string>, path?: string): Promise<void> {
  if (path !== undefined) return pipeline(chunks, createWriteStream(path));
  await pipeline(chunks, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

/** See no-color.org. */
export const hasColour = (): boolean => process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";

export type Style = Parameters<typeof styleText>[0];

export const styled = (style: Style, text: string): string =>
  hasColour() ? styleText(style, text, { validateStream: false }) : text;

/** Shows control characters as symbols, so that output from a model or its code cannot control the terminal. */
export const showControls = (text: string): string =>
  text.replaceAll("\r", "").replace(/(?![\n\t])\p{Cc}/gu, (control) => {
    const code = control.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
