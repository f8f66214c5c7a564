/** GPT-2's spelling of bytes: a printable one as itself, and the others as U+0100 and up, in order. */

const UNPRINTABLE_BYTES: readonly number[] = Array.from({ length: 256 }, (_, byte) => byte).filter(
  (byte) => byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte === 0xad,
);
const SPELLINGS: ReadonlyMap<string, string> = new Map(
  UNPRINTABLE_BYTES.map((byte, index) => [String.fromCharCode(byte), String.fromCharCode(0x100 + index)]),
);

export const byteLevelSpelling = (latin1: string): string => latin1.replace(/[^!-~]/g, (it) => SPELLINGS.get(it) ?? it);

export const byteLevelBytes = (spelling: string): Uint8Array =>
  Buffer.from(
    Array.from(spelling, (letter) => UNPRINTABLE_BYTES[letter.charCodeAt(0) - 0x100] ?? letter.charCodeAt(0)),
  );
