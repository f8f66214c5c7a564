/** Finds the package index that the user's pip would use, without needing pip. */
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { parse } from "ini";
import { orUndefined } from "../or-undefined.ts";

export interface PipConfig {
  /** It may hold a user name and a password. Undefined where `no-index` forbids downloads. */
  readonly indexUrl: string | undefined;
  /** The path of the certificates to trust instead of Node's own. */
  readonly cert?: string;
  /** Takes the place of HTTPS_PROXY and HTTP_PROXY. */
  readonly proxy?: string;
}

const PYPI: string = "https://pypi.org/simple";
const TRUE: RegExp = /^(?:1|true|yes|on|y|t)$/i;

/** The machine's files and then the user's, as https://pip.pypa.io/en/stable/topics/configuration/ lists them. */
function standardFiles(env: NodeJS.ProcessEnv): string[] {
  const home = env.HOME ?? homedir();
  if (process.platform === "win32") {
    const folders = [env.PROGRAMDATA, home, env.APPDATA].filter((folder) => folder !== undefined);
    return folders.map((folder) => join(folder, "pip/pip.ini"));
  }
  return [
    "/Library/Application Support/pip",
    "/etc/xdg/pip",
    "/etc",
    join(home, ".pip"),
    join(env.XDG_CONFIG_HOME || join(home, ".config"), "pip"),
    join(home, "Library/Application Support/pip"),
  ].map((folder) => join(folder, "pip.conf"));
}

function readSections(path: string): Record<string, Record<string, unknown> | undefined> {
  // Most of these files do not exist.
  return orUndefined(() => parse(readFileSync(path, "utf8"))) ?? {};
}

/** Variables override files, a command's section overrides the global one, and later files override earlier ones. */
export function readPipConfig(env: NodeJS.ProcessEnv = process.env): PipConfig {
  const files = [...standardFiles(env), env.PIP_CONFIG_FILE ?? ""].map(readSections);
  const sections = ["global", "install"].flatMap((name) => files.map((file) => file[name] ?? {}));
  const option = (name: string): string | undefined => {
    const underscored = name.replace("-", "_");
    const inFiles = sections.map((section) => section[name] ?? section[underscored]);
    const value = env[`PIP_${underscored.toUpperCase()}`] || inFiles.findLast(Boolean);
    return value ? String(value) : undefined;
  };
  return {
    indexUrl: TRUE.test(option("no-index") ?? "") ? undefined : (option("index-url") ?? PYPI),
    cert: option("cert"),
    proxy: option("proxy"),
  };
}
