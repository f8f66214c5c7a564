import { createRequire } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Library from "@mlc-ai/web-xgrammar";

export type Xgrammar = typeof Library;

/** For workers only: the package is UMD marked as ESM, so it needs CommonJS's variables, and exports to a global. */
export async function loadXgrammar(): Promise<Xgrammar> {
  const require = createRequire(import.meta.url);
  const path = require.resolve("@mlc-ai/web-xgrammar");
  Object.assign(globalThis, { require, __filename: path, __dirname: dirname(path) });
  await import(pathToFileURL(path).href);
  return (globalThis as unknown as { xgrammar: Xgrammar }).xgrammar;
}
