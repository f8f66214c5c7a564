import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { PyodideAPI, PyodideConfig } from "pyodide";

/** pyodide guesses its own folder from a stack trace, wrongly under Deno, so it is told. */
export async function loadPython(folder: string, config: PyodideConfig): Promise<PyodideAPI> {
  const { loadPyodide }: typeof import("pyodide") = await import(pathToFileURL(join(folder, "pyodide.mjs")).href);
  return loadPyodide({ ...config, indexURL: folder });
}
