/**
 * Runs in Deno. Starts Python, loads the kernel, and prints the interpreter's memory, from which a sandbox starts in a
 * fraction of the time. No model's code has run in it.
 */
import { loadPython } from "./load-python.ts";

const [pyodideFolder = "", kernelSource = ""]: string[] = Deno.args;
const python = await loadPython(pyodideFolder, { _makeSnapshot: true });
python.runPython(`
import sys, types
sys.modules["_kernel"] = types.ModuleType("_kernel")
exec(${JSON.stringify(kernelSource)}, sys.modules["_kernel"].__dict__)
`);
// pyodide's types declare this method as static.
const snapshot: Uint8Array = (python as unknown as { makeMemorySnapshot(): Uint8Array }).makeMemorySnapshot();
await new Blob([snapshot]).stream().pipeTo(Deno.stdout.writable);
Deno.exit(0);
