/** Characters that can start a spreadsheet formula, white space that may precede one, and the escaping apostrophe. */
const UNSAFE_START: RegExp = /^[\s'=+\-@＝＋－＠]/u;

/** Prevents formula injection. A leading apostrophe is escaped too, so that the escaping can always be undone. */
export const escapeCell = (text: string): string => (UNSAFE_START.test(text) ? `'${text}` : text);

export const unescapeCell = (cell: string): string => (cell.startsWith("'") ? cell.slice(1) : cell);
