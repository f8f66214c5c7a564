import { z } from "zod";
import { CACHE_RULES } from "../usage/counts.ts";
import { DEVICE_KINDS } from "../weights/choose-export.ts";

/** Flags and variables arrive as text. */
const numeric = (schema: z.ZodNumber): z.ZodType<number> =>
  z.preprocess(
    (value) => (typeof value === "string" && /^\s*-?\d+(?:\.\d+)?\s*$/.test(value) ? Number(value) : value),
    schema,
  );

const splitList = (value: unknown): unknown =>
  typeof value === "string" ? value.split(/[\s,]+/).filter((name) => name !== "" && name !== "none") : value;

export const SETTINGS = z.strictObject({
  model: z.string().min(1),
  engine: z.enum(["onnx"]),
  device: z.enum(["auto", ...DEVICE_KINDS]),
  tools: z.preprocess(splitList, z.array(z.enum(["python"]))),
  context: numeric(z.int().min(16)).nullable(),
  slots: numeric(z.int().min(1).max(256)).nullable(),
  threads: numeric(z.int().min(0).max(1024)),
  host: z.string().min(1),
  port: numeric(z.int().min(0).max(65535)),
  logLevel: z.enum(["silent", "error", "warn", "info"]).nullable(),
  dataDir: z.string().min(1).nullable(),
  modelsDir: z.string().min(1).nullable(),
  prices: z.string().min(1).nullable(),
  priceFrom: z.string().min(1).nullable(),
  usage: z.strictObject({ cachedTokens: z.enum(CACHE_RULES) }),
  api: z.strictObject({
    reasoning: z.enum(["auto", "raw", "summary", "hidden"]),
    retentionDays: numeric(z.number().positive().max(36_500)),
    keepAliveSeconds: numeric(z.number().positive().max(3600)),
  }),
  limits: z.strictObject({
    rounds: numeric(z.int().min(1)),
    toolCalls: numeric(z.int().min(0)),
    bodyMb: numeric(z.number().positive().max(256)),
  }),
  python: z.strictObject({
    timeoutSeconds: numeric(z.number().positive().max(86_400)),
    memoryMb: numeric(z.int().min(64).max(4096)),
    outputCharacters: numeric(z.int().min(100)),
    sandboxes: numeric(z.int().min(1)),
  }),
});

export type Settings = z.infer<typeof SETTINGS>;

/** Any of the settings, and the path of a file with more. */
export type SettingsInput = {
  readonly [Key in keyof Settings]?: Settings[Key] extends Record<string, unknown>
    ? Partial<Settings[Key]>
    : Settings[Key];
} & { readonly config?: string };
