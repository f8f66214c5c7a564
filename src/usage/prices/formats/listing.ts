/** What the readers of catalogues share. */
import { DateTime } from "luxon";
import { z } from "zod";
import { firstIssue } from "../../../validate.ts";
import type { Quote, RateName, RateRule } from "../quote.ts";

export interface PriceListing {
  readonly id: string;
  readonly provider?: unknown;
  /** Throws for a rate that cannot be honoured. Only the served model's is read, so no other can refuse the file. */
  readQuote(): Quote;
}

export type CatalogueFields = Readonly<Record<string, unknown>>;

export const asFields = (value: unknown): CatalogueFields =>
  typeof value === "object" && value !== null ? (value as CatalogueFields) : {};

export const listChildren = (value: unknown): [string, CatalogueFields][] =>
  Object.entries(asFields(value)).map(([name, child]) => [name, asFields(child)]);

export const toNumber = (rate: unknown): number => (typeof rate === "object" ? Number.NaN : Number(rate));

export function readField<T>(schema: z.ZodType<T>, value: unknown, name: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { path, message } = firstIssue(parsed.error.issues);
  throw new Error(`${name}${path === "" || path.startsWith("[") ? "" : "."}${path}: ${message}`);
}

/** ISO 8601: a day, a time of day, or both. */
export const UTC_TIME: z.ZodType<DateTime<true>> = z.string().transform((text, context) => {
  const time = DateTime.fromISO(text, { zone: "utc" });
  if (!time.isValid) context.addIssue(`expected a date or a time, not ${JSON.stringify(text)}`);
  return time as DateTime<true>;
});

export const TOKEN_COUNT: z.ZodType<number> = z.int().min(0);

/** The runtime sends no images, audio or documents, uses no provider's tools, and asks for no long-lived cache. */
const NEVER_USED: RegExp =
  /audio|image|pixel|video|document|search|grounding|code_interpreter|computer_use|vector_store|explicit_cache|_\d+hr?(?:_|$)/;

/** Any other charge above zero would be missing from the bill. */
export function refuseCharge(field: string, value: unknown): void {
  if (value === null || toNumber(value) === 0 || NEVER_USED.test(field)) return;
  throw new Error(`it has ${field}, which the ledger cannot bill`);
}

/** These files write 0 for reasoning that has no price of its own, and is billed as output. */
export const isStated = (name: RateName, value: unknown): boolean => name !== "reasoning" || toNumber(value) !== 0;

/** `names` has each of the format's fields that is a rate for tokens. */
export function readRates(fields: CatalogueFields, names: Readonly<Record<string, RateName>>): RateRule["rates"] {
  const rates: Partial<Record<RateName, unknown>> = {};
  for (const [field, value] of Object.entries(fields)) {
    const name = Object.hasOwn(names, field) ? names[field] : undefined;
    if (name === undefined) refuseCharge(field, value);
    else if (isStated(name, value)) rates[name] = value;
  }
  return rates;
}
