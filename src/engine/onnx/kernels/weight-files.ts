import { closeSync, fstatSync, openSync } from "node:fs";
import { RuntimeError } from "../../../errors.ts";
import { damagedModel } from "../../../weights/errors.ts";
import type { Pointer } from "../c-api.ts";
import type { NativeLibrary } from "../native-library.ts";

/** Where a tensor's bytes lie. */
export interface FileRegion {
  readonly path: string;
  readonly offset: number;
  readonly bytes: number;
}

interface OpenFile {
  readonly descriptor: number;
  readonly bytes: number;
  address?: Pointer;
}

/** The files that a session's kernels read their weights from. Each is opened once, and mapped at most once. */
export class WeightFiles {
  readonly #files: Map<string, OpenFile> = new Map();
  readonly #mapFile: (descriptor: number, bytes: number) => Pointer | null;
  readonly #loadPages: (address: Pointer, bytes: number) => void;
  readonly #unmapFile: (address: Pointer, bytes: number) => void;

  constructor(library: NativeLibrary) {
    this.#mapFile = library.func("map_file", "void *", ["int", "size_t"]);
    this.#loadPages = library.func("load_pages", "void", ["void *", "size_t"]);
    this.#unmapFile = library.func("unmap_file", "void", ["void *", "size_t"]);
  }

  descriptorFor(region: FileRegion): number {
    return this.#open(region).descriptor;
  }

  /** Brings the region into memory, and returns its address. */
  map(region: FileRegion): Pointer {
    const file = this.#open(region);
    file.address ??= this.#mapFile(file.descriptor, file.bytes) ?? undefined;
    if (file.address === undefined) {
      throw new RuntimeError({
        code: "out_of_memory",
        problem: `The system refuses to map ${region.path} into memory.`,
        remedy: "Lift any limit on virtual memory (`ulimit -v`), or move the model to a local disk.",
      });
    }
    const address = file.address + BigInt(region.offset);
    this.#loadPages(address, region.bytes);
    return address;
  }

  close(): void {
    for (const { descriptor, address, bytes } of this.#files.values()) {
      if (address !== undefined) this.#unmapFile(address, bytes);
      closeSync(descriptor);
    }
    this.#files.clear();
  }

  #open({ path, offset, bytes }: FileRegion): OpenFile {
    if (!this.#files.has(path)) {
      const descriptor = openSync(path, "r");
      this.#files.set(path, { descriptor, bytes: fstatSync(descriptor).size });
    }
    const file = this.#files.get(path) as OpenFile;
    if (offset + bytes > file.bytes) throw damagedModel(path, `has ${file.bytes} of its ${offset + bytes} bytes`);
    return file;
  }
}
