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
