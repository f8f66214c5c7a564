import { z } from "zod";
import { RESERVED_LABELS } from "../../tools/mcp/server.ts";
import { CACHE_RULES } from "../usage/counts.ts";
import { TAG_NAME } from "../usage/labels.ts";
import { DEVICE_KINDS } from "../weights/choose-export.ts";
import { PRECISIONS } from "../weights/convert/precisions.ts";

/** Flags and variables arrive as text. */
const numeric = (schema: z.ZodNumber): z.ZodType<number> =>
  z.preprocess(
    (value) => (typeof value === "string" && /^\s*-?\d+(?:\.\d+)?\s*$/.test(value) ? Number(value) : value),
    schema,
  );

const splitList = (value: unknown): unknown =>
  typeof value === "string" ? value.split(/[\s,]+/).filter((name) => name !== "" && name !== "none") : value;

const list: z.ZodType<string[]> = z.preprocess(splitList, z.array(z.string()));
const text = z.string().min(1).nullable();
const flag = z.union([z.boolean(), z.stringbool()]);
const seconds = numeric(z.number().positive().max(86_400));
/** YAML reads an unquoted port or flag as a number or a boolean. */
const word = z.union([z.string(), z.number(), z.boolean()]).transform(String);

/** The API keys that may use something, by name, or `all`. */
const keyNames: z.ZodType<string[]> = z.preprocess(splitList, z.array(word));

export const TOOL_NAMES = ["python", "browser", "javascript", "shell"] as const;
export type ToolName = (typeof TOOL_NAMES)[number];

/** Addresses are logged, so a secret has no place in one. */
const ENGINE_URL = z
  .url({ protocol: /^https?$/, error: "expected an address such as http://127.0.0.1:8080" })
  .regex(/^[^/]*\/\/[^@?#/]+(?:\/[^?#]*)?$/, "expected no password or query; a key goes in RUNTIME_ENGINE_KEY");

/** Requests ask for JavaScript with an MCP server label, so no configured server may take that label. */
const MCP_LABEL = z
  .string()
  .refine(
    (label) => /^[\w-]{1,64}$/.test(label) && ![...RESERVED_LABELS, ...TOOL_NAMES].includes(label),
    "expected a name of letters, digits, underscores and dashes, other than a role's or a built-in tool's",
  );
const MCP_TRANSPORT = z.union([
  z.strictObject({
    type: z.literal("stdio").optional(),
    command: z.string().min(1),
    args: z.array(word).optional(),
    env: z.record(z.string(), word).optional(),
    cwd: z.string().optional(),
    keys: keyNames.optional(),
  }),
  z.strictObject({
    type: z.enum(["http", "streamable-http"]).optional(),
    url: z.url({ protocol: /^https?$/ }),
    headers: z.record(z.string(), word).optional(),
    keys: keyNames.optional(),
  }),
]);
const MCP_SERVER = z
  .looseObject({})
  .refine(({ command, url }) => Boolean(command) !== Boolean(url), "expected either a command or a url")
  .pipe(MCP_TRANSPORT);

/** An "@" past the host means that part of a password would be taken for a name, and then be shown in errors. */
const DATABASE_URL = z
  .string()
  .refine(
    (url) => /^postgres(?:ql)?:\/\/[^/?#]*(?:[/?][^@#]*)?$/.test(url) && URL.canParse(url),
    "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any @, /, ? or # in a part percent-encoded",
  );

const TAG = z.string().regex(TAG_NAME, 'expected up to 64 letters, digits and "_.:/-", a letter or digit first');

/** What each entry of `models` may have of its own. */
const MODEL_SETTINGS = z.strictObject({
  names: list,
  precision: z.enum(PRECISIONS).nullable(),
  engine: z.enum(["onnx", "vllm", "sglang", "llamacpp", "chat"]),
  engineUrl: z.preprocess(splitList, z.array(ENGINE_URL)),
  engineKey: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, "expected printable ASCII without spaces")
    .nullable(),
  engineModel: text,
  remote: z.strictObject({
    connectSeconds: seconds,
    silenceSeconds: seconds,
    healthSeconds: seconds,
    retries: numeric(z.int().min(0).max(20)),
  }),
  chat: z.strictObject({
    basePath: z.string().regex(/^(?:\/[\w.~%-]+)*\/?$/, "expected a path such as /v1"),
    stream: flag,
    maxTokensField: z.enum(["max_tokens", "max_completion_tokens"]),
    sharedCache: flag,
  }),
  device: z.enum(["auto", ...DEVICE_KINDS]),
  context: numeric(z.int().min(16)).nullable(),
  slots: numeric(z.int().min(1).max(256)).nullable(),
  cacheTokens: numeric(z.int().min(16)).nullable(),
  batching: flag,
  drafting: flag,
  kernels: flag,
  threads: numeric(z.int().min(0).max(1024)),
  prices: text,
  priceFrom: text,
  usage: z.strictObject({ cachedTokens: z.enum(CACHE_RULES).nullable() }),
});

const { remote, chat, usage } = MODEL_SETTINGS.shape;
const MODEL_ENTRY = MODEL_SETTINGS.extend({ remote: remote.partial(), chat: chat.partial(), usage: usage.partial() })
  .partial()
  .refine(
    ({ engine = "onnx", engineUrl = [] }) => (engine === "onnx") === (engineUrl.length === 0),
    "expected both an engineUrl and an engine of vllm, sglang, llamacpp or chat, or neither",
  );

/** A web page's origin, as browsers send it. */
const ORIGIN = z
  .string()
  .refine(
    (origin) => URL.parse(origin)?.origin === origin,
    "expected an origin such as https://example.com, with no path",
  );

export const SETTINGS = MODEL_SETTINGS.extend({
  model: z.string().min(1),
  models: z.record(z.string().min(1), MODEL_ENTRY),
  cors: z.preprocess(splitList, z.array(ORIGIN)),
  tools: z.preprocess(splitList, z.array(z.enum(TOOL_NAMES))),
  host: z.string().min(1),
  port: numeric(z.int().min(0).max(65535)),
  logLevel: z.enum(["silent", "error", "warn", "info"]).nullable(),
  dataDir: text,
  databaseUrl: DATABASE_URL.nullable(),
  postgres: z.strictObject({
    connections: numeric(z.int().min(1).max(1000)),
    waitSeconds: numeric(z.number().min(1).max(600)),
    leaseSeconds: numeric(z.number().min(1).max(3600)),
    progressSeconds: numeric(z.number().min(0.5).max(3600)),
  }),
  drain: z.strictObject({
    noticeSeconds: numeric(z.number().min(0).max(3600)),
    seconds: numeric(z.number().min(0).max(86_400)),
  }),
  modelsDir: text,
  api: z.strictObject({
    reasoning: z.enum(["auto", "raw", "summary", "hidden"]),
    retentionDays: numeric(z.number().positive().max(36_500)),
    keepAliveSeconds: numeric(z.number().positive().max(3600)),
    attachmentsMb: numeric(z.number().positive().max(1024)),
    tags: z.preprocess(splitList, z.array(TAG).max(16)),
  }),
  limits: z.strictObject({
    runs: numeric(z.int().min(1)),
    rounds: numeric(z.int().min(1)),
    toolCalls: numeric(z.int().min(0)),
    reasoningTokens: numeric(z.int().min(0)).nullable(),
    toolOutputTokens: numeric(z.int().min(128).max(1_000_000)),
    bodyMb: numeric(z.number().positive().max(256)),
    bodiesMb: numeric(z.number().positive()).nullable(),
    conversationMb: numeric(z.number().positive().max(256)),
    storageMb: numeric(z.number().positive()),
    connections: numeric(z.int().min(1)),
    receiveSeconds: seconds,
  }),
  containers: z.strictObject({ kept: numeric(z.int().min(0).max(10_000)), idleSeconds: seconds }),
  python: z.strictObject({
    sandbox: z.enum(["auto", "native", "embedded"]),
    executable: text,
    packagesDir: text,
    timeoutSeconds: seconds,
    memoryMb: numeric(z.int().min(64).max(4096)),
    totalMemoryMb: numeric(z.int().min(256)).nullable(),
    diskMb: numeric(z.int().min(1)),
    processes: numeric(z.int().min(1)),
    outputCharacters: numeric(z.int().min(100)),
    sandboxes: numeric(z.int().min(1)),
    waitSeconds: seconds,
    warm: numeric(z.int().min(1).max(64)),
  }),
  javascript: z.strictObject({
    timeoutSeconds: seconds,
    memoryMb: numeric(z.int().min(64).max(4096)),
    totalMemoryMb: numeric(z.int().min(256)).nullable(),
    outputCharacters: numeric(z.int().min(100)),
    sandboxes: numeric(z.int().min(1)),
    waitSeconds: seconds,
  }),
  browser: z.strictObject({
    search: z.enum(["folder", "searxng", "brave", "exa", "tavily"]).nullable(),
    folder: text,
    keys: keyNames,
    searchUrl: text,
    searchKey: text,
    usdPerSearch: numeric(z.number().min(0).max(1000)).nullable(),
    web: flag,
    allowDomains: list,
    denyDomains: list,
    allowAddresses: list,
    timeoutSeconds: seconds,
    pageMb: numeric(z.number().positive().max(256)),
    redirects: numeric(z.int().min(0).max(50)),
  }),
  mcp: z.strictObject({ timeoutSeconds: seconds }),
  mcpServers: z.record(MCP_LABEL, MCP_SERVER),
});

export type Settings = z.infer<typeof SETTINGS>;

/** Any of the settings, and the path of a file with more. */
export type SettingsInput = {
  readonly [Key in keyof Settings]?: Settings[Key] extends Record<string, unknown>
    ? Partial<Settings[Key]>
    : Settings[Key];
} & { readonly config?: string };
