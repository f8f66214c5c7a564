import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const ROOT: string = dirname(createRequire(import.meta.url).resolve("#package/package.json"));

/** A file shipped in this package. The path is the same from the sources and from their compiled copy. */
export const packagePath = (relative: string): string => join(ROOT, relative);
