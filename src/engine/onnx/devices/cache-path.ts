import { join } from "node:path";
import envPaths from "env-paths";

/** A place in the user's cache folder. On Linux, XDG_CACHE_HOME moves it. */
export const cachePath = (name: string): string => join(envPaths("harmony-runtime", { suffix: "" }).cache, name);
