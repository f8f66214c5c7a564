/** Models write arithmetic, globs, code and LaTeX outside of code spans. A mark is hidden only where it is plainly Markdown. */
import type { MarkedToken, Token } from "marked";

/** Stars around text that begins and ends unlike a path, a glob or an exponent. */
const EMPHASIS: RegExp = /^\*+(?![./\\_^*]).*(?<![/\\_^*])\*+$/s;
const BEFORE_EMPHASIS: RegExp = /(?:^|[\s("'“[])$/;
const AFTER_EMPHASIS: RegExp = /^(?:$|[\s.,;:!?)"'”\]—])/;
const LINK_TARGET: RegExp = /^(?:[a-z]+:\/|mailto:|\/|www\.)/i;

/** True if the token at `index` must be shown as it was written. */
export function isLiteral(tokens: readonly Token[], index: number): boolean {
  const token = tokens[index] as MarkedToken;
  switch (token.type) {
    case "em":
    case "strong": {
      const [before = "", after = ""] = [tokens[index - 1]?.raw, tokens[index + 1]?.raw];
      return !(EMPHASIS.test(token.raw) && BEFORE_EMPHASIS.test(before) && AFTER_EMPHASIS.test(after));
    }
    case "del":
      return !token.raw.startsWith("~~");
    case "link":
    case "image":
      return !LINK_TARGET.test(token.href);
    default:
      return token.type === "escape";
  }
}
