import type { TokenizerData } from "../../model/tokenizer/worker.ts";
import { ANY_CHARACTER_BYTE, FRAGMENT_BYTE, isReservedByte, LAST_CONTROL_BYTE } from "../ebnf/alphabet.ts";
import { LETTER_CLASSES } from "../ebnf/kinds.ts";
import type { GrammarControls } from "../plan.ts";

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
function listStandIns(token: string): string[] {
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

export type PackedVocabulary = Pick<TokenizerData, "bytes" | "offsets">;

const isSet = (mask: Uint32Array, id: number): boolean => (((mask[id >> 5] ?? 0) >>> (id & 31)) & 1) === 1;

function put(mask: Uint32Array, id: number, isAllowed: boolean): void {
  const word = mask[id >> 5] ?? 0;
  mask[id >> 5] = isAllowed ? word | (1 << (id & 31)) : word & ~(1 << (id & 31));
}

/**
 * The vocabulary as xgrammar sees it: the model's tokens under their own ids, and after them one for each control
 * character and each stand-in. One table thus serves all grammars, whichever control tokens they use.
 */
export class TokenTable {
  readonly #vocabulary: PackedVocabulary;
  /** The model's ids take up this many words of a mask, and the added tokens begin at the next. */
  readonly #words: number;
  /** The added tokens, as Latin-1. */
  readonly #added: Map<string, { readonly id: number; readonly standsFor: number[] }> = new Map();

  constructor(vocabulary: PackedVocabulary) {
    this.#vocabulary = vocabulary;
    this.#words = Math.ceil((vocabulary.offsets.length - 1) / 32);
    for (let byte = 1; byte <= LAST_CONTROL_BYTE; byte += 1) this.#add(String.fromCharCode(byte));
    for (let id = 0; id < this.#words * 32; id += 1) {
      for (const standIn of listStandIns(this.#readLatin1(id))) this.#add(standIn).push(id);
    }
  }

  /** Every token as Latin-1, by id. xgrammar never allows an empty one. */
  tokens(): string[] {
    return [...Array.from({ length: this.#words * 32 }, (_, id) => this.#readLatin1(id)), ...this.#added.keys()];
  }

  /** The ids under which xgrammar may know the model's token. */
  listReadings(id: number, controls: GrammarControls): number[] {
    const [control, text] = [controls.get(id), this.#readLatin1(id)];
    if (control !== undefined) return [this.#addedId(control)];
    return text === "" ? [] : [...listStandIns(text).map((standIn) => this.#addedId(standIn)), id];
  }

  /** Turns xgrammar's mask into one over the model's ids. */
  toModelMask(inner: Uint32Array, controls: GrammarControls): Uint32Array<ArrayBuffer> {
    const mask = new Uint32Array(Math.max(this.#words, ...Array.from(controls.keys(), (id) => (id >> 5) + 1)));
    mask.set(inner.subarray(0, this.#words));
    for (const { id, standsFor } of this.#added.values()) {
      if (isSet(inner, id)) for (const token of standsFor) put(mask, token, true);
    }
    for (const [id, control] of controls) put(mask, id, isSet(inner, this.#addedId(control)));
    return mask;
  }

  #add(text: string): number[] {
    const token = this.#added.get(text) ?? { id: this.#words * 32 + this.#added.size, standsFor: [] };
    this.#added.set(text, token);
    return token.standsFor;
  }

  #addedId(added: string): number {
    return this.#added.get(added)?.id ?? -1;
  }

  #readLatin1(id: number): string {
    const { bytes, offsets } = this.#vocabulary;
    const token = bytes.subarray(offsets[id] ?? 0, offsets[id + 1] ?? 0);
    return token.some(isReservedByte)
      ? ""
      : Buffer.from(token.buffer, token.byteOffset, token.length).toString("latin1");
  }
}
