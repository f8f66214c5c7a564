import { z } from "zod";
import { SCHEMA_FORMAT } from "../../run/decode/common-fields.ts";

export const TEXT_FORMAT = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("json_object") }),
  SCHEMA_FORMAT.extend({ type: z.literal("json_schema") }),
]);

export type TextFormat = z.output<typeof TEXT_FORMAT>;
