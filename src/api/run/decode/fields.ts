/** Validation of a request. Unknown fields are ignored, and unsupported ones are rejected by name. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../../../harmony/message.ts";
import { RuntimeError } from "../../../errors.ts";
import { yieldToEventLoop } from "../../../model/event-loop.ts";
import { weighJson } from "../../../parse-json.ts";
import { firstIssue } from "../../../validate.ts";

const MAX_SCHEMA_DEPTH: number = 64;
export const MAX_TOOLS: number = 20_000;
export const MAX_ITEMS: number = 100_000;
const LIST_LIMITS: ReadonlyMap<string, number> = new Map([
  ["input", MAX_ITEMS],
  ["items", MAX_ITEMS],
  ["messages", MAX_ITEMS],
  ["tools", MAX_TOOLS],
]);
/** What is validated in one go: one entry of those lists, or all the other fields. Token ids are quicker. */
const MAX_VALUES: number = 60_000;
const MAX_IDS: number = 300_000;
const ID_FIELDS: readonly string[] = ["prompt", "tokens"];
const SLICE_VALUES: number = 10_000;
/** The tools are copied whole into each event that holds the response. */
const MAX_TOOL_VALUES: number = 300_000;
/** Validating this many values takes as long as one message. */
const VALUES_PER_MESSAGE: number = 5;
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

/** Refuses a value past the limit. Returns how many JSON values it has. */
function countValues(value: unknown, param: string, most: number): number {
  const { values } = weighJson(value, most);
  if (values > most) throw invalid(param, `it has more than ${most} JSON values, which is the limit; send fewer`);
  return values;
}

/** Checks a body's sizes first. Its long lists are validated in slices, between which other requests are served. */
export async function validateBody<Schema extends z.ZodType>(schema: Schema, body: unknown): Promise<z.output<Schema>> {
  if (!isJsonObject(body)) return validate(schema, body);
  const shape: z.ZodRawShape = schema instanceof z.ZodObject ? schema.shape : {};
  const slicedLists = new Map<string, unknown[][]>();
  let [values, otherValues] = [0, 0];
  for (const [field, value] of Object.entries(body)) {
    const most = LIST_LIMITS.get(field);
    if (most !== undefined && Array.isArray(value)) {
      if (value.length > most) throw tooMany(field, most);
      if (field === "tools") countValues(value, field, MAX_TOOL_VALUES);
      const { slices, listValues } = await sliceList(value, field);
      if (slices.length > 1 && shape[field] !== undefined) slicedLists.set(field, slices);
      values += Math.max(value.length * VALUES_PER_MESSAGE, listValues);
    } else if (ID_FIELDS.includes(field)) values += countValues(value, field, MAX_IDS);
    else otherValues += countValues(value, field, MAX_VALUES);
    if (otherValues > MAX_VALUES)
      throw invalid("", `its settings have more than ${MAX_VALUES} JSON values; send fewer`);
  }

  const messages = (values + otherValues) / VALUES_PER_MESSAGE;
  await yieldToEventLoop(messages);
  const firstSlices = Array.from(slicedLists, ([field, [first]]) => [field, first]);
  const valid = validate(schema, { ...body, ...Object.fromEntries(firstSlices) });
  for (const [field, [first = [], ...others]] of slicedLists) {
    const list = (valid as Record<string, unknown[]>)[field] as unknown[];
    let offset = first.length;
    for (const slice of others) {
      await yieldToEventLoop(messages);
      list.push(...validateSlice(shape[field] as z.ZodType<unknown[]>, slice, field, offset));
      offset += slice.length;
    }
  }
  await yieldToEventLoop(messages);
  return valid;
}

async function sliceList(
  list: readonly unknown[],
  field: string,
): Promise<{ slices: unknown[][]; listValues: number }> {
  const slices: unknown[][] = [[]];
  let [listValues, sliceStart] = [0, 0];
  for (const [index, entry] of list.entries()) {
    if (listValues - sliceStart >= SLICE_VALUES) {
      slices.push([]);
      sliceStart = listValues;
      await yieldToEventLoop(Math.max(list.length, SLICE_VALUES / VALUES_PER_MESSAGE));
    }
    listValues += countValues(entry, `${field}[${index}]`, MAX_VALUES);
    slices.at(-1)?.push(entry);
  }
  return { slices, listValues };
}

function validateSlice(schema: z.ZodType<unknown[]>, slice: unknown[], field: string, offset: number): unknown[] {
  const result = schema.safeParse(slice, ABORT_EARLY);
  if (result.success) return result.data;
  const { path, message } = firstIssue(result.error.issues);
  throw invalid(field + path.replace(/(?<=^\[)\d+/, (index) => String(Number(index) + offset)), message);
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

/** `z.array(z.int())` would hold the event loop too long on the longest prompts. */
export const tokenIds = z.custom<number[]>(
  (value) => Array.isArray(value) && value.every(Number.isSafeInteger),
  "expected a list of token ids",
);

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
