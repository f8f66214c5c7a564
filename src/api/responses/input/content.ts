/** The parts of a message or of a tool's output. */
import { z } from "zod";
import { isJsonObject } from "../../../../harmony/message.ts";
import { FEW_FILE_IDS, FILE_REFERENCE } from "../../files/attachments.ts";
import { joinParts, type TextPart } from "../../run/decode/history.ts";
import { leftOutNote } from "../../run/decode/left-out.ts";

const textPart = z.object({ type: z.enum(["input_text", "output_text", "text"]), text: z.string() });
const refusalPart = z.object({ type: z.literal("refusal"), refusal: z.string() });
const filePart = FILE_REFERENCE.extend({ type: z.literal("input_file") });
const readablePart = z.discriminatedUnion("type", [textPart, refusalPart, filePart], "expected a part with a type");

const READABLE_TYPES: ReadonlySet<string> = new Set([...textPart.shape.type.options, "refusal", "input_file"]);

/** Stands for a part that the model cannot read, whose data is not kept. `left_out` is that part's type. */
export interface NotePart {
  readonly type: "input_text";
  readonly text: string;
  readonly left_out: string;
}

type ContentPart = z.output<typeof readablePart> | NotePart;

const toNotePart = (type: string): NotePart => ({
  type: "input_text",
  text: leftOutNote(type).text,
  left_out: type,
});

/** The server fetches no address that a request names, so a `file_url` is as unreadable as an image. */
const part = z.unknown().transform((given, context): ContentPart => {
  if (isJsonObject(given) && typeof given.type === "string" && (!READABLE_TYPES.has(given.type) || given.file_url))
    return toNotePart(given.type);
  const result = readablePart.safeParse(given);
  for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
  return result.data ?? z.NEVER;
}) as z.ZodType<ContentPart, z.input<typeof readablePart>>;

export const CONTENT = z.union([z.string(), z.array(part).check(FEW_FILE_IDS)]);

export type ItemContent = z.output<typeof CONTENT>;

/** A file becomes a note here. Only those of a user's message are attached. */
export function toTextPart(given: ContentPart): TextPart {
  if (given.type === "input_file") return toTextPart(toNotePart(given.type));
  return given.type === "refusal" ? { text: given.refusal } : { text: given.text, isApart: "left_out" in given };
}

export const contentText = (value: ItemContent): string =>
  typeof value === "string" ? value : joinParts(value.map(toTextPart));
