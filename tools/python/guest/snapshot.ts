/**
 * Runs in Deno. Starts Python, loads the kernel, and prints the interpreter's memory, from which a sandbox starts in a
 * fraction of the time. No model's code has run in it.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadPython } from "./load-python.ts";

const [pyodideFolder = "", kernelFolder = ""]: string[] = Deno.args;
const python = await loadPython(pyodideFolder, { _makeSnapshot: true });
python.FS.mkdirTree("/sandbox/_notebook");
for (const name of ["embedded.py", "figures.py", "files.py", "kernel.py"])
  python.FS.writeFile(`/sandbox/_notebook/${name}`, readFileSync(join(kernelFolder, name), "utf8"));
python.runPython('import sys; sys.path.append("/sandbox"); import _notebook.embedded');
// pyodide's types declare this method as static.
const snapshot: Uint8Array = (python as unknown as { makeMemorySnapshot(): Uint8Array }).makeMemorySnapshot();
await new Blob([snapshot]).stream().pipeTo(Deno.stdout.writable);
Deno.exit(0);
