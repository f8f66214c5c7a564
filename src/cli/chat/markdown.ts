/** Renders Markdown for a terminal while it streams. Nothing is redrawn, so text waits only while its meaning is open. */
import { stripVTControlCharacters } from "node:util";
import { Lexer, type MarkedToken, type Token } from "marked";
import { isLiteral } from "../../markdown-marks.ts";
import { styled } from "../output.ts";
import { table } from "../table.ts";
import { highlightLastLine } from "./highlight.ts";

const FENCE: RegExp = /^\s*(?:(?:[-*+>]|\d+[.)])\s+)?(`{3,}|~{3,})\s*([\w+#-]*)[^`]*$/;
const RULE: RegExp = /^\s*([-*_])(?:\s*\1){2,}\s*$/;
const TABLE_RULE: RegExp = /^[\s|:-]+$/;
/** A line that so far has only marks, or that is rendered as a whole. */
const UNDECIDED_LINE: RegExp = /^[-*_+#>~`\s\d.)]*(?:$|```|~~~)|^\s*\|/;
/** What could begin emphasis, code or a link. A star inside a word cannot, nor one before a space. */
const OPENING_MARK: RegExp = /[`[]|(?<![^\s("'“])\*(?!\s)/;
/** A mark that stays open for this long is taken for plain text. */
const MAX_HELD_CHARACTERS: number = 300;

const renderInline = (tokens: readonly Token[]): string =>
  tokens.map((token, index) => (isLiteral(tokens, index) ? token.raw : renderToken(token as MarkedToken))).join("");

function renderToken(token: MarkedToken): string {
  switch (token.type) {
    case "strong":
      return styled("bold", renderInline(token.tokens));
    case "em":
      return styled("italic", renderInline(token.tokens));
    case "codespan":
      return styled("cyan", token.text);
    case "link":
      return token.raw.startsWith("[")
        ? `${styled("underline", renderInline(token.tokens))} (${token.href})`
        : token.raw;
    default:
      return token.raw;
  }
}

const renderText = (text: string): string => renderInline(Lexer.lexInline(text));

export class MarkdownStream {
  /** The part of the current line that has not been shown. */
  #held: string = "";
  /** Stands for what has been shown of the current word, after which a star is no mark. */
  #before: string = "";
  #isLineBegun: boolean = false;
  #isHeading: boolean = false;
  #code: { readonly fence: string; readonly language: string; readonly lines: string[] } | undefined;
  #tableLines: string[] = [];

  /** Returns what can be shown now. */
  push(delta: string): string {
    const lines = delta.split("\n");
    const rest = lines.pop() as string;
    const whole = lines.map((line) => this.#endLine(line)).join("");
    this.#held += rest;
    return whole + this.#showSettled();
  }

  /** Returns all that is still held. */
  end(): string {
    const last = this.#held === "" ? "" : this.#endLine("");
    return (last + this.#endTable()).replace(/\n$/, "");
  }

  #showSettled(): string {
    if (this.#code !== undefined || (!this.#isLineBegun && UNDECIDED_LINE.test(this.#held))) return "";
    const start = this.#isLineBegun ? "" : this.#beginLine();
    // The last word may still gain a mark.
    const words = this.#held.slice(0, this.#held.search(/\S*$/));
    const isOpen = Lexer.lexInline(this.#before + words).some(
      ({ type, raw }) => type === "text" && OPENING_MARK.test(raw),
    );
    const isOverdue = this.#held.length > MAX_HELD_CHARACTERS;
    const isPlain = !/[*_~`[\\]/.test(this.#held);
    return start + this.#show(isOverdue || isPlain ? this.#held : isOpen ? "" : words);
  }

  #show(text: string): string {
    this.#held = this.#held.slice(text.length);
    if (text === "") return "";
    const shown = renderText(this.#before + text).slice(this.#before.length);
    this.#before = /[^\s("'“]$/.test(text) ? "x" : "";
    return this.#isHeading ? styled("bold", shown) : shown;
  }

  #beginLine(): string {
    const [mark = "", indent = "", kind = ""] = /^( {0,3})(#{1,6}|>) +/.exec(this.#held) ?? [];
    this.#held = this.#held.slice(mark.length);
    this.#isLineBegun = true;
    this.#isHeading = kind.startsWith("#");
    const shown = kind === ">" ? styled("dim", "│ ") : "";
    return this.#endTable() + indent + shown;
  }

  #endLine(rest: string): string {
    this.#held += rest;
    const block = this.#isLineBegun ? undefined : this.#renderBlockLine(this.#held);
    const shown = block ?? `${this.#isLineBegun ? "" : this.#beginLine()}${this.#show(this.#held)}\n`;
    this.#held = "";
    this.#before = "";
    this.#isLineBegun = false;
    return shown;
  }

  /** Undefined for a line of ordinary text. */
  #renderBlockLine(line: string): string | undefined {
    const [, fence, language = ""] = FENCE.exec(line) ?? [];
    const code = this.#code;
    if (code !== undefined && !(fence?.startsWith(code.fence) && language === "")) {
      code.lines.push(line);
      return `${highlightLastLine(code.language, code.lines)}\n`;
    }
    if (fence !== undefined) {
      this.#code = code ? undefined : { fence, language, lines: [] };
      return `${this.#endTable()}${styled("dim", line)}\n`;
    }
    if (RULE.test(line)) return `${this.#endTable()}${styled("dim", "─".repeat(40))}\n`;
    if (!/^\s*\|/.test(line)) return undefined;
    this.#tableLines.push(line);
    return "";
  }

  /** A table waits for its last row, which may be its widest. */
  #endTable(): string {
    const lines = this.#tableLines.splice(0);
    if (!TABLE_RULE.test(lines[1] ?? "x")) return lines.map((line) => `${line}\n`).join("");
    const toCells = (line: string): string[] =>
      line
        .trim()
        .replace(/^\||(?<!\\)\|$/g, "")
        .split(/(?<!\\)\|/)
        .map((cell) => stripVTControlCharacters(renderText(cell.trim())));
    const [head = [], , ...rows] = lines.map(toCells);
    return `${table(head, rows, head.length).replace(/^.*/, (line) => styled("bold", line))}\n`;
  }
}
