export interface TextPart {
  readonly text: string;
  /** A document, or the note of a file. */
  readonly isApart?: boolean;
}

/** The parts of one message, in every API: text runs on, and what stands apart is a paragraph of its own. */
export const joinParts = (parts: readonly TextPart[]): string =>
  parts
    .filter(({ text }) => text !== "")
    .map(({ text, isApart }, at, all) => (at > 0 && (isApart || all[at - 1]?.isApart) ? `\n\n${text}` : text))
    .join("");
