import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { PyodideAPI, PyodideConfig } from "pyodide";
import { type Folders, MOUNT } from "./options.ts";

/** The part of Emscripten's view of the host's files that is changed here. */
interface HostFileSystem {
  tryFSOperation(operation: () => unknown): unknown;
}

const EROFS: number = 69;

/** Files are read when they are imported, so a sandbox holds none that it does not use. Deno allows no writing. */
function mountWheels({ FS }: PyodideAPI, wheelsFolder: string): void {
  const { NODEFS } = (FS as unknown as { filesystems: { NODEFS: HostFileSystem } }).filesystems;
  const { tryFSOperation } = NODEFS;
  // Emscripten does not know Deno's refusal, which would end Python.
  NODEFS.tryFSOperation = (operation) => {
    try {
      return tryFSOperation(operation);
    } catch (error) {
      throw error instanceof FS.ErrnoError ? error : new FS.ErrnoError(EROFS);
    }
  };
  FS.mkdirTree(MOUNT);
  FS.mount(NODEFS as never, { root: wheelsFolder }, MOUNT);
}

/** Restores `snapshot`. Without one, it starts a fresh Python from which a snapshot can be made. */
export async function loadPython({ pyodideFolder, wheelsFolder }: Folders, snapshot?: Uint8Array): Promise<PyodideAPI> {
  const locate = (name: string): string => pathToFileURL(join(pyodideFolder, name)).href;
  const { loadPyodide }: typeof import("pyodide") = await import(locate("pyodide.mjs"));
  const createPyodideModule: PyodideConfig["createPyodideModule"] = async (settings) => {
    const module = await (await import(locate("pyodide.asm.mjs"))).default(settings);
    // pyodide makes no room for a snapshot that is larger than the heap that it starts with.
    if (snapshot !== undefined) module.growMemory(snapshot.length);
    return module;
  };
  const python = await loadPyodide({
    // pyodide guesses its own folder from a stack trace, wrongly under Deno, so it is told.
    indexURL: pyodideFolder,
    createPyodideModule,
    _makeSnapshot: snapshot === undefined,
    _loadSnapshot: snapshot,
  });
  if (wheelsFolder !== undefined) mountWheels(python, wheelsFolder);
  return python;
}
