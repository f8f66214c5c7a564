/** Lists in a query string. */
import { z } from "zod";

export type Query = Readonly<Record<string, string | string[] | undefined>>;

/** The JavaScript clients write a list's name with brackets, and others without. */
export const withoutBrackets = (query: Query): Query =>
  Object.fromEntries(Object.entries(query).map(([name, value]) => [name.replace(/\[\]$/, ""), value]));

/** A list of one looks like a single value. */
export const queryList = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[] | undefined> =>
  z.preprocess((value) => [value].flat(), z.array(item)).optional();
