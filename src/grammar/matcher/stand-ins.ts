import { ANY_CHARACTER_BYTE, FRAGMENT_BYTE } from "../ebnf/alphabet.ts";
import { LETTER_CLASSES } from "../ebnf/kinds.ts";

const ANY_CHARACTER: string = String.fromCharCode(ANY_CHARACTER_BYTE);
const FRAGMENT: string = String.fromCharCode(FRAGMENT_BYTE);
const TAIL: string = "[\\x80-\\xbf]";
const WIDE_CHARACTER: string = [
  `[\\xc2-\\xdf]${TAIL}`,
  `(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef]${TAIL})${TAIL}`,
  `(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3]${TAIL})${TAIL}${TAIL}`,
].join("|");
/** An escape is kept, a whole character is replaced, and a byte that is neither is marked. */
const PIECE: RegExp = new RegExp(
  String.raw`(\\(?:u[\da-fA-F]{0,4}|.)?)|([ -\x7f]|${WIDE_CHARACTER})|[\x80-\xff]`,
  "gs",
);
const MAX_QUOTES: number = 3;

function classStandIn(character: string): string {
  const code =
    character.length === 1
      ? character.charCodeAt(0)
      : (Buffer.from(character, "latin1").toString().codePointAt(0) ?? 0);
  const kind = LETTER_CLASSES.find(({ characters }) =>
    characters.some(([first, last]) => first <= code && code <= last),
  );
  return kind === undefined ? character : String.fromCharCode(kind.byte);
}

const replacing =
  (standInOf: (character: string) => string) =>
  (text: string): string =>
    text.replace(
      PIECE,
      (piece, kept?: string, whole?: string) => kept ?? (whole ? standInOf(whole) : FRAGMENT + piece),
    );

const REPLACERS: readonly ((text: string) => string)[] = [replacing(() => ANY_CHARACTER), replacing(classStandIn)];

/**
 * The stand-ins of a token (in Latin-1), for length-limited strings and for long patterns. Any stretch between its
 * quotes may be the part inside the string. A wrong guess is harmless, as no other rule accepts reserved bytes.
 */
export function listStandIns(token: string): string[] {
  const [first = "", ...rest] = token.split('"');
  if (rest.length > MAX_QUOTES) return [];
  const readings = REPLACERS.flatMap((replace) =>
    rest.reduce(
      (sofar, stretch) => sofar.flatMap((start) => [`${start}"${replace(stretch)}`, `${start}"${stretch}`]),
      [replace(first), first],
    ),
  );
  return [...new Set(readings)].filter((reading) => reading !== token);
}
