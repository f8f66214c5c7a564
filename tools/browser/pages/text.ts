/** Sanitizes untrusted text. Only the browser itself writes `【` and `】`, so no page can forge a link marker. */
import { orUndefined } from "../../or-undefined.ts";

const LOOKALIKES: Readonly<Record<string, string>> = { "【": "〖", "】": "〗", "◼": "◾" };
/** Terminal colours, control characters, and those that carry text which a person reading the page would not see. */
const INVISIBLE: RegExp = /[^\P{Cc}\t\n](?:\[[\d;]*m)?|[\u00ad\u200b\ufeff\u{e0000}-\u{e007f}]/gu;

export const cleanText = (text: string): string =>
  text
    .replace(/\r\n?|[\v\f\u0085\u2028\u2029]/g, "\n")
    .replace(INVISIBLE, "")
    .replace(/[【】◼]/g, (character) => LOOKALIKES[character] ?? character)
    .replace(/[\u00a0\u202f]/g, " ")
    .normalize();

export const cut = (text: string, characters: number): string =>
  text.length <= characters ? text : `${text.slice(0, characters - 3).replace(/[\ud800-\udbff]$/, "")}...`;

export const oneLine = (text: string, characters: number = 1024): string =>
  cut(
    cleanText(text.slice(0, 8 * characters))
      .replace(/\s+/g, " ")
      .trim(),
    characters,
  );

export const linkText = (text: string): string => text.replaceAll("†", "‡");

export const readableUrl = (url: string): string => oneLine(orUndefined(() => decodeURIComponent(url)) ?? url);
