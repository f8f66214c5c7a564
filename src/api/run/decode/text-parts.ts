export interface TextPart {
  readonly text: string;
  /** True for a document or an attachment note, which gets its own paragraph. */
  readonly isApart?: boolean;
}

/** Joins the parts of one message, in the same way for every API. */
export const joinParts = (parts: readonly TextPart[]): string =>
  parts
    .filter(({ text }) => text !== "")
    .map(({ text, isApart }, at, all) => (at > 0 && (isApart || all[at - 1]?.isApart) ? `\n\n${text}` : text))
    .join("");
