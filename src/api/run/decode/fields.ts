/** Validation of a request. Unknown fields are ignored, and unsupported ones are rejected by name. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../../../harmony/message.ts";
import { RuntimeError } from "../../../errors.ts";
import { yieldToEventLoop } from "../../../model/event-loop.ts";
import { firstIssue } from "../../../validate.ts";

const MAX_SCHEMA_DEPTH: number = 64;
export const MAX_TOOLS: number = 20_000;
const MAX_ITEMS: number = 100_000;
const LIST_LIMITS: Readonly<Record<string, number>> = {
  input: MAX_ITEMS,
  items: MAX_ITEMS,
  messages: MAX_ITEMS,
  tools: MAX_TOOLS,
};
/** Only the first issue is reported. Without this, zod would describe every bad entry of a huge array. */
const ABORT_EARLY: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

export const invalid = (param: string, message: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    param: param || undefined,
    problem: `Invalid ${param || "body"}: ${message}.`,
  });

export const tooMany = (param: string, most: number): RuntimeError =>
  invalid(param, `there are more than ${most}, which is the limit; send fewer`);

/** Checks the lengths of a body's arrays first, and yields to the event loop around a large validation. */
export async function validateBody<Schema extends z.ZodType>(schema: Schema, body: unknown): Promise<z.output<Schema>> {
  let entries = 0;
  for (const [field, most] of Object.entries(LIST_LIMITS)) {
    const list = isJsonObject(body) ? body[field] : undefined;
    if (!Array.isArray(list)) continue;
    if (list.length > most) throw tooMany(field, most);
    entries += list.length;
  }
  await yieldToEventLoop(entries);
  const valid = validate(schema, body);
  await yieldToEventLoop(entries);
  return valid;
}

export function validate<Schema extends z.ZodType>(schema: Schema, body: unknown): z.output<Schema> {
  const result = schema.safeParse(body, ABORT_EARLY);
  if (result.success) return result.data;
  const { path, message } = firstIssue(result.error.issues);
  throw invalid(path, message);
}

const isShallow = (value: unknown, levels: number): boolean =>
  typeof value !== "object" ||
  value === null ||
  (levels > 0 && Object.values(value).every((it) => isShallow(it, levels - 1)));

export const jsonObject = z
  .custom<JsonObject>(isJsonObject, "expected a JSON object")
  .refine((value) => isShallow(value, MAX_SCHEMA_DEPTH), `nested more than ${MAX_SCHEMA_DEPTH} levels deep`);

export const name = z.string().regex(/^[\w-]{1,128}$/, "expected 1 to 128 letters, digits, underscores or dashes");

/** Histories from other servers may have Harmony header fragments attached to a tool's name. */
export const calledName = z
  .string()
  .transform((given) => given.replace(/^functions\.|<\|.*/gs, ""))
  .pipe(z.string().regex(/^[\w./-]{1,256}$/, "expected the name of a tool"));

/** The error option for a union on `type`. Its message names the unsupported type. */
export const only = (supported: string): { error: (issue: { input?: unknown }) => string } => ({
  error: ({ input }) =>
    isJsonObject(input)
      ? `${isShallow(input.type, 1) ? JSON.stringify(input.type ?? null) : "this type"} is not supported; use ${supported}`
      : "expected an object",
});

export const ONLY_TEXT = only("text: the model reads nothing else");

/** A field that is accepted only if it is null or one of the `harmless` values. */
export const unsupported = (remedy: string, ...harmless: unknown[]): z.ZodOptional<z.ZodUnknown> =>
  z
    .unknown()
    .refine(
      (value) => value === null || harmless.some((it) => isDeepStrictEqual(it, value)),
      `not supported; ${remedy}`,
    )
    .optional();

export interface OtherTool {
  readonly type: "other";
  readonly given: string;
}

/** Parses a tool whose type does not match `types` as an OtherTool, instead of rejecting it. */
export const orOtherTool = <Schema extends z.ZodType>(
  types: RegExp,
  schema: Schema,
): z.ZodType<z.output<Schema> | OtherTool, z.input<Schema>> =>
  z.unknown().transform((tool, context) => {
    if (isJsonObject(tool) && typeof tool.type === "string" && !types.test(tool.type))
      return { type: "other", given: tool.type } as const;
    const result = schema.safeParse(tool, ABORT_EARLY);
    for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
    return result.success ? result.data : z.NEVER;
  }) as z.ZodType<z.output<Schema> | OtherTool, z.input<Schema>>;
