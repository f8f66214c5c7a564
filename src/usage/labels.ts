/** Labels say whose cost a round is: its end user, its project and its tags. Clients choose their text. */
import { hash } from "node:crypto";

/** It goes into SQL as a JSON path, so it has no quotes. */
export const TAG_NAME: RegExp = /^[a-z\d][\w.:/-]{0,63}$/i;

const MAX_CHARACTERS: number = 256;
const DIGEST_CHARACTERS: number = 16;
const IS_SHORT: RegExp = new RegExp(`^.{1,${MAX_CHARACTERS}}$`, "su");
/**
 * PostgreSQL cannot store a NUL or half a surrogate pair, and other control characters would break up a table. In many
 * languages a spreadsheet splits a CSV at semicolons, even inside quotes, and would run a formula that follows one.
 */
const UNFIT: RegExp = /[\p{Cc}\p{Cs}]|;(?=[\s"]*[=+\-@＝＋－＠])/gu;

/**
 * The text to record for a client's value, which is never refused. Text that has to be changed ends in a digest of
 * the original, so that two users are not billed as one.
 */
export function toLabel(value: unknown): string | undefined {
  const text = typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  if (typeof text !== "string" || text === "") return undefined;
  if (IS_SHORT.test(text) && text.search(UNFIT) < 0) return text;
  const start = [...text.slice(0, 2 * MAX_CHARACTERS)].slice(0, MAX_CHARACTERS - DIGEST_CHARACTERS - 1).join("");
  const digest = hash("sha256", Buffer.from(text, "utf16le")).slice(0, DIGEST_CHARACTERS);
  return `${start.replace(UNFIT, "\ufffd")}…${digest}`;
}

/** In tables and filters, the name for rounds that have no such label. */
const NO_LABEL: string = "none";

/** A label that could be taken for a table's own word, or for another label, is quoted as in JSON. */
export function labelText(label: string | null): string {
  if (label === null) return NO_LABEL;
  if (!/^(?:none|total)$|^["\s]|\s$|\p{Bidi_Control}/u.test(label)) return label;
  return JSON.stringify(label).replace(
    /\p{Bidi_Control}/gu,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Takes a label as a table shows it, or as its client sent it. */
export function parseLabel(text: string): string | null {
  if (text === NO_LABEL) return null;
  const isQuoted = /^"(?:[^"\\\p{Cc}]|\\["\\]|\\u[\da-f]{4})+"$/u.test(text);
  return toLabel(isQuoted ? JSON.parse(text) : text) ?? null;
}
