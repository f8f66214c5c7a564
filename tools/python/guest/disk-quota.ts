interface Node {
  readonly mode: number;
  readonly usedBytes?: number;
  /** A file's bytes and the room behind them, or a folder's entries. */
  contents?: Uint8Array | Readonly<Record<string, Node>>;
}

interface Stream {
  readonly node: Node;
  readonly position: number;
  readonly flags: number;
}

/** The parts of Emscripten's file system that are used here. */
export interface FileSystem {
  readonly root: Node;
  readonly streams: readonly (Stream | null)[];
  readonly ErrnoError: new (errno: number) => Error;
  isDir(mode: number): boolean;
  isFile(mode: number): boolean;
  write(stream: Stream, bytes: unknown, offset: number, length: number, position?: number, canOwn?: boolean): number;
  doTruncate(stream: Stream | null, node: Node, size: number): void;
}

const ENOSPC: number = 51;
const O_APPEND: number = 1024;
const GROWTH_FACTOR: number = 4;

/** Emscripten grows a large file an eighth at a time, and the old copies would use up memory before the disk fills. */
function makeRoom(node: Node, size: number, limitBytes: number): void {
  const { contents, usedBytes } = node;
  if (!(contents instanceof Uint8Array) || !usedBytes || size <= contents.length) return;
  // Room that is never written to takes no memory.
  node.contents = new Uint8Array(Math.max(size, Math.min(GROWTH_FACTOR * size, limitBytes)));
  node.contents.set(contents.subarray(0, usedBytes));
}

/** Sets a quota on the in-memory file system. Sandboxed code can undo it, and then hits the memory limit. */
export function limitDisk(files: FileSystem, limitBytes: number): void {
  const usedBytes = (): number => {
    // A file that is open takes room even when it has no name.
    const nodes = new Set([files.root, ...files.streams.flatMap((stream) => stream?.node ?? [])]);
    let total = 0;
    for (const node of nodes) {
      total += node.usedBytes ?? 0;
      if (files.isDir(node.mode)) for (const child of Object.values(node.contents ?? {})) nodes.add(child);
    }
    return total;
  };
  const capacityBytes = usedBytes() + limitBytes;
  // Space that is freed is noticed only when this runs out, so that a write need not visit every file.
  let spareBytes = limitBytes;
  const grow = (node: Node, size: number): void => {
    const growth = files.isFile(node.mode) ? Math.max(size - (node.usedBytes ?? 0), 0) : 0;
    if (growth > spareBytes) spareBytes = capacityBytes - usedBytes();
    if (growth > spareBytes) throw new files.ErrnoError(ENOSPC);
    spareBytes -= growth;
  };

  const { write, doTruncate } = files;
  files.write = (stream, bytes, offset, length, position, canOwn): number => {
    const next = stream.flags & O_APPEND ? (stream.node.usedBytes ?? 0) : stream.position;
    const size = (position ?? next) + length;
    grow(stream.node, size);
    makeRoom(stream.node, size, limitBytes);
    return write(stream, bytes, offset, length, position, canOwn);
  };
  files.doTruncate = (stream, node, size): void => {
    grow(node, size);
    doTruncate(stream, node, size);
  };
}
