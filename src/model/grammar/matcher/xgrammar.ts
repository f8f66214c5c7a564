import { createRequire } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Library from "@mlc-ai/web-xgrammar";

export type Xgrammar = typeof Library;

/** The package is a UMD file marked as ESM: it wants CommonJS's variables, and exports to a global. For workers only. */
export async function loadXgrammar(): Promise<Xgrammar> {
  const require = createRequire(import.meta.url);
  const path = require.resolve("@mlc-ai/web-xgrammar");
  Object.assign(globalThis, { require, __filename: path, __dirname: dirname(path) });
  await import(pathToFileURL(path).href);
  return (globalThis as unknown as { xgrammar: Xgrammar }).xgrammar;
}

const isPrintable = (byte: number): boolean => (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
const BYTES: readonly number[] = Array.from({ length: 256 }, (_, byte) => byte);
const UNPRINTABLE: readonly number[] = BYTES.filter((byte) => !isPrintable(byte));
const BYTE_LEVEL: readonly string[] = BYTES.map((byte) =>
  String.fromCharCode(isPrintable(byte) ? byte : 256 + UNPRINTABLE.indexOf(byte)),
);

/** Latin-1 text in GPT-2's spelling of bytes, the only way to hand xgrammar a token that is not whole UTF-8. */
export const byteLevel = (bytes: string): string =>
  bytes.replace(/[^!-~]/g, (it) => BYTE_LEVEL[it.charCodeAt(0)] ?? "");
