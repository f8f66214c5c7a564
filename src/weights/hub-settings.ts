/** Reads Hugging Face's variables and login as its own client, huggingface_hub, does. */
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export interface Hub {
  readonly url: string;
  readonly token: string | undefined;
  /** The variable or file that holds the token, for error messages. */
  readonly tokenSource?: string;
  /** Where Hugging Face's own tools keep their downloads. */
  readonly cacheDir?: string;
  readonly isOffline?: boolean;
  readonly retryWaitsMs?: readonly number[];
}

const isOn = (value: string | undefined): boolean => /^(?:1|on|yes|true)$/i.test(value ?? "");

/** No shell has expanded a path that comes from a Dockerfile or a service's file. */
const expandPath = (path: string, env: NodeJS.ProcessEnv): string =>
  path
    .replace(/^~(?=$|[/\\])/, homedir)
    .replace(/\$(?:(\w+)|\{(\w+)\})/g, (text, bare, braced) => env[bare ?? braced] ?? text);

function readStoredToken(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return undefined; // Most people have not logged in, and a shared HF_HOME may hold somebody else's token.
  }
}

function findToken(env: NodeJS.ProcessEnv, home: string): Pick<Hub, "token" | "tokenSource"> {
  const clean = (text: string | undefined): string | undefined => text?.replace(/\s/g, "") || undefined;
  const variable = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].find((name) => clean(env[name]));
  if (variable !== undefined) return { token: clean(env[variable]), tokenSource: variable };
  if (isOn(env.HF_HUB_DISABLE_IMPLICIT_TOKEN)) return { token: undefined };
  const path = expandPath(env.HF_TOKEN_PATH || join(home, "token"), env);
  return { token: clean(readStoredToken(path)), tokenSource: path };
}

export function readHubSettings(env: NodeJS.ProcessEnv): Hub {
  const home = env.HF_HOME || join(env.XDG_CACHE_HOME || join("~", ".cache"), "huggingface");
  return {
    url: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    ...findToken(env, home),
    cacheDir: expandPath(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub"), env),
    isOffline: isOn(env.HF_HUB_OFFLINE || env.TRANSFORMERS_OFFLINE),
  };
}
