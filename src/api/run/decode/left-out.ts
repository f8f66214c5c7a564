/**
 * Parts of a message that the model cannot read. Clients resend their whole history, so refusing an earlier one would
 * end the session for good. The model reads a note in its place, and only what the user has just sent is refused.
 */
import { z } from "zod";
import { isJsonObject } from "../../../../harmony/message.ts";
import { leftOut, leftOutType, type TextPart } from "./history.ts";

/** Why a part cannot be served. `field` is a path within the part. */
export interface PartRefusal {
  readonly field: string;
  readonly reason: string;
  /** The type that is not supported. */
  readonly given?: string;
}

export interface LeftOutPart extends TextPart {
  readonly type: "left_out";
  readonly refusal: PartRefusal;
}

const SUBJECTS: readonly (readonly [RegExp, string])[] = [
  [/image|screenshot/, "An image"],
  [/audio/, "A recording"],
  [/video/, "A video"],
  [/document|file/, "A document"],
];

/** What the model reads in place of a part of this type. */
export function leftOutNote(type: string): TextPart {
  const subject = SUBJECTS.find(([pattern]) => pattern.test(type))?.[1];
  return subject === undefined ? leftOutType(type) : leftOut(subject);
}

export const leaveOut = (type: string): LeftOutPart => ({
  type: "left_out",
  ...leftOutNote(type),
  refusal: {
    field: "type",
    given: type,
    reason: `${JSON.stringify(type)} is not supported; use text: the model reads nothing else`,
  },
});

const LEFT_OUT = z.object({ type: z.literal("left_out"), given: z.string() }).transform(({ given }) => leaveOut(given));

type Option = z.core.$ZodTypeDiscriminable;

/** A union on `type`, in which any other type is a part that is left out. */
export function partsUnion<const Options extends readonly [Option, ...Option[]]>(
  options: Options,
): z.ZodType<z.output<Options[number]> | LeftOutPart> {
  const known = z.discriminatedUnion("type", options)._zod.propValues.type;
  const markOther = (part: unknown): unknown =>
    isJsonObject(part) && typeof part.type === "string" && !known?.has(part.type)
      ? { type: "left_out", given: part.type }
      : part;
  return z.preprocess(markOther, z.discriminatedUnion("type", [...options, LEFT_OUT]));
}
