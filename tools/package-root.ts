import { createRequire } from "node:module";
import { dirname } from "node:path";

/** Guests and readers run from `dist/` below this folder, whether the runtime itself does or not. */
export const PACKAGE_ROOT: string = dirname(createRequire(import.meta.url).resolve("#package/package.json"));
