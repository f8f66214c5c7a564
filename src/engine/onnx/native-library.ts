import koffi from "koffi";

export type NativeLibrary = ReturnType<typeof koffi.load>;

const loaded: Map<string, NativeLibrary> = new Map();

/**
 * Loads a library for as long as this thread lives. koffi unloads one when its handle is collected, while a GPU's
 * provider or driver still points into it.
 */
export function loadLibrary(path: string): NativeLibrary {
  const library = loaded.get(path) ?? koffi.load(path);
  loaded.set(path, library);
  return library;
}

/** glibc keeps freed memory for later, which after a model has closed can be hundreds of megabytes. */
export function trimHeap(): void {
  if (process.platform === "linux") loadLibrary("libc.so.6").func("malloc_trim", "int", ["size_t"])(0);
}
