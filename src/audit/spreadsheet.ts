/** What a spreadsheet takes for the start of a formula, also after white space, and the mark that is put before those. */
const UNSAFE_START: RegExp = /^[\s'=+\-@＝＋－＠]/u;

/** A spreadsheet shows this as text. A mark of the text's own gets another, so that `unmarked` always undoes it. */
export const markedAsText = (text: string): string => (UNSAFE_START.test(text) ? `'${text}` : text);

export const unmarked = (cell: string): string => (cell.startsWith("'") ? cell.slice(1) : cell);
