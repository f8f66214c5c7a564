import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import envPaths from "env-paths";
import { parse } from "yaml";
import { errorMessage, RuntimeError } from "../errors.ts";
import { packagePath } from "../package-path.ts";
import { readText } from "../text-file.ts";
import { firstIssue } from "../validate.ts";
import { SETTINGS, type Settings, type SettingsInput } from "./schema.ts";

export type LoadedSettings = Settings & {
  readonly dataDir: string;
  readonly isDataDirGiven: boolean;
  readonly isModelGiven: boolean;
  readonly modelsDir: string;
  readonly python: { readonly packagesDir: string };
  readonly configPath: string | undefined;
};

type Tree = Record<string, unknown>;

const isTree = (value: unknown): value is Tree => typeof value === "object" && value !== null && !Array.isArray(value);

const invalid = (problem: string): RuntimeError =>
  new RuntimeError({ code: "invalid_setting", problem, remedy: "docs/configuration.md lists the settings." });

/** `python.memoryMb` is `RUNTIME_PYTHON_MEMORY_MB`. */
const toVariableName = (path: string): string => `RUNTIME_${path.replace(/\.|(?=[A-Z])/g, "_").toUpperCase()}`;

/** A key that is null or undefined in `layer` keeps its value from `base`. */
export function overlay(base: Tree, layer: Tree): Tree {
  const given = Object.entries(layer).filter(([, value]) => value !== undefined && value !== null);
  const merged = given.map(([key, value]) => [
    key,
    isTree(value) && isTree(base[key]) ? overlay(base[key], value) : value,
  ]);
  return { ...base, ...Object.fromEntries(merged) };
}

function readVariables(tree: Tree, env: NodeJS.ProcessEnv, prefix: string = ""): Tree {
  const read = ([key, value]: [string, unknown]): [string, unknown] => [
    key,
    isTree(value) ? readVariables(value, env, `${prefix}${key}.`) : env[toVariableName(prefix + key)] || undefined,
  ];
  return Object.fromEntries(Object.entries(tree).map(read));
}

/** Paths in a file are relative to that file. */
async function readSettingsFile(path: string): Promise<Tree> {
  let tree: unknown;
  try {
    tree = parse(await readText(path), { logLevel: "error" }) ?? {};
  } catch (error) {
    throw invalid(`Cannot read ${path} as UTF-8 YAML: ${errorMessage(error).replace(/(column \d+):.*/s, "$1")}.`);
  }
  if (!isTree(tree)) throw invalid(`${path} must hold settings as "name: value" lines.`);
  const locate = (holder: unknown, key: string, mayBeName: boolean = false): void => {
    const value = isTree(holder) && holder[key];
    if (!isTree(holder) || typeof value !== "string" || value === "" || (mayBeName && !/^[.~]/.test(value))) return;
    holder[key] = resolve(dirname(path), value.replace(/^~(?=$|[/\\])/, homedir));
  };
  for (const key of ["dataDir", "modelsDir", "prices"]) locate(tree, key);
  locate(tree, "model", true);
  if (isTree(tree.models)) {
    const entries = Object.entries(tree.models).map(([model, own]) => {
      // A name with nothing after it is an entry with the usual settings.
      const entry = { model, own: own ?? {} };
      locate(entry, "model", true);
      locate(entry.own, "prices");
      return [entry.model, entry.own];
    });
    tree.models = Object.fromEntries(entries);
  }
  locate(tree.browser, "folder");
  locate(tree.python, "packagesDir");
  locate(tree.python, "executable", true);
  for (const server of Object.values(isTree(tree.mcpServers) ? tree.mcpServers : {})) {
    if (!isTree(server) || !("command" in server)) continue;
    server.cwd ??= ".";
    locate(server, "cwd");
    locate(server, "command", true);
  }
  return tree;
}

/** Expands `${NAME}`, so that secrets need not be in the file. */
export const expandVariable = (text: string, setting: string, env: NodeJS.ProcessEnv): string =>
  text.replace(/\$\{(\w+)\}/g, (_, name: string) => {
    if (env[name] !== undefined) return env[name];
    throw invalid(`${setting} uses the variable ${name}, which is not set.`);
  });

/** In each server's `env` and `headers`. */
export function expandVariables(servers: Settings["mcpServers"], env: NodeJS.ProcessEnv): Settings["mcpServers"] {
  const expanded = (label: string, values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(
      Object.entries(values).map(([key, value]) => [key, expandVariable(value, `mcpServers.${label}`, env)]),
    );
  return Object.fromEntries(
    Object.entries(servers).map(([label, server]) => [
      label,
      "url" in server
        ? { ...server, headers: expanded(label, server.headers) }
        : { ...server, env: expanded(label, server.env) },
    ]),
  );
}

/** Options override `RUNTIME_*` variables, which override the file, which overrides the defaults. */
export async function loadSettings(
  { config, ...options }: SettingsInput,
  env: NodeJS.ProcessEnv,
): Promise<LoadedSettings> {
  const file = config ?? (env.RUNTIME_CONFIG || undefined);
  let settings = SETTINGS.parse(await readSettingsFile(packagePath("config/defaults.yaml")));
  let isModelGiven = false;
  const apply = (layer: Tree, where: (path: string) => string): void => {
    const result = SETTINGS.safeParse(overlay(settings, layer));
    if (!result.success) {
      const { path, message } = firstIssue(result.error.issues);
      throw invalid(`${where(path.replace(/\[\d+\]$/, ""))}: ${message}.`);
    }
    settings = result.data;
    isModelGiven ||= typeof layer.model === "string";
  };
  if (file !== undefined) apply(await readSettingsFile(file), (path) => (path === "" ? file : `${path} in ${file}`));
  apply(readVariables(settings, env), toVariableName);
  apply(options, (path) => `The option ${path}`.trim());
  // A forgotten --engine would start a download of the weights.
  if (settings.engine === "onnx" && settings.engineUrl.length > 0 && !(options.engine ?? env.RUNTIME_ENGINE))
    throw invalid("--engine-url needs an --engine of vllm, sglang, llamacpp or chat.");

  const folders = envPaths("harmony-runtime", { suffix: "" });
  return {
    ...settings,
    dataDir: settings.dataDir ?? folders.data,
    isDataDirGiven: settings.dataDir !== null,
    isModelGiven,
    modelsDir: settings.modelsDir ?? join(folders.cache, "models"),
    python: { ...settings.python, packagesDir: settings.python.packagesDir ?? join(folders.cache, "python") },
    configPath: file && resolve(file),
  };
}
