import { z } from "zod";
import { orUndefined } from "../or-undefined.ts";
import type { Call, Visit } from "../tool.ts";

const MAX_TEXT: number = 8192;

const digits = z
  .string()
  .regex(/^-?\d{1,9}$/)
  .transform(Number);
/** The model writes -1, null or nothing for a default, and now and then puts a number in quotes. */
const index = z
  .union([z.int(), digits])
  .nullish()
  .transform((value) => (value === null || value === -1 ? undefined : value));
const text = z.union([z.string().max(MAX_TEXT), z.number().transform(String)]).refine((value) => value.trim() !== "");

/** `topn`, `source` and `view_source` change nothing in the reference browser either. */
const REQUEST = z.discriminatedUnion("name", [
  z.object({ name: z.literal("search"), query: text }),
  z.object({ name: z.literal("find"), pattern: text, cursor: index }),
  z.object({
    name: z.literal("open"),
    id: z.union([index, text]).optional(),
    // Not in the tool's signature, but its meaning is clear, and ignoring it would show another page.
    url: text.nullish(),
    cursor: index,
    loc: index,
    num_lines: index,
  }),
]);

export type BrowserRequest = z.infer<typeof REQUEST>;

export const parseRequest = ({ name, input }: Call): BrowserRequest | undefined =>
  orUndefined(() => REQUEST.parse({ ...z.looseObject({}).parse(JSON.parse(input.trim() || "{}")), name }));

/** The visit to report for each function before its arguments are parsed. */
export const BLANK_VISITS: ReadonlyMap<string | undefined, Visit> = new Map<string | undefined, Visit>([
  ["search", { type: "search", query: "" }],
  ["open", { type: "open_page", url: "" }],
  ["find", { type: "find_in_page", url: "", pattern: "" }],
]);
