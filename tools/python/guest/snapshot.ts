/**
 * Runs in Deno. Starts Python, loads the kernel and sympy, and writes a memory snapshot to stdout. A sandbox starts
 * from that in a fraction of the time. None of the model's code has run in it.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadPython } from "./load-python.ts";
import type { SnapshotOptions } from "./options.ts";

const options: SnapshotOptions = JSON.parse(Deno.args[0] ?? "");
const python = await loadPython(options);
// This script's stdout is for the snapshot alone, whatever a package prints.
python.setStdout({ batched: () => undefined });
python.FS.mkdirTree("/sandbox/_notebook");
for (const name of ["archive.py", "embedded.py", "figures.py", "files.py", "folder.py", "kernel.py", "preload.py"])
  python.FS.writeFile(`/sandbox/_notebook/${name}`, readFileSync(join(options.kernelFolder, name), "utf8"));
python.runPython(`
import sys
sys.path += ${JSON.stringify([...options.importPath, "/sandbox"])}
from _notebook import embedded, preload
preload.import_modules()`);
// pyodide's types declare this method as static.
const snapshot: Uint8Array = (python as unknown as { makeMemorySnapshot(): Uint8Array }).makeMemorySnapshot();
await new Blob([snapshot]).stream().pipeTo(Deno.stdout.writable);
Deno.exit(0);
