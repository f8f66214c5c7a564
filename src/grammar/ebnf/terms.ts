/** A rule's name, a literal or a byte class. */
export type Term = string;
export type Sequence = readonly Term[];

export const isName = (term: Term): boolean => term.startsWith("r");

export const isLiteral = (term: Term): boolean => term.startsWith('"');
