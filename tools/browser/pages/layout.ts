// Breaks a line where the reference browser does, which uses Python's textwrap and keeps every space.
const WIDTH: number = 80;
const TAB_WIDTH: number = 8;

const LETTER: string = String.raw`[\p{L}\p{Nl}\p{No}_]`;
const WORD: string = String.raw`[\p{L}\p{N}_]`;
const BEFORE_DASH: string = String.raw`[\p{L}\p{N}_!"'&.,?]`;
const BREAK: RegExp = new RegExp(
  [
    "(?<= )(?=[^ ])|(?<=[^ ])(?= )",
    `(?<=${LETTER}-?${LETTER}-)(?=${LETTER}-?${LETTER})`,
    `(?<=${BEFORE_DASH})(?=--+${WORD})`,
    `(?=${WORD})(?<=${BEFORE_DASH}--+)`,
  ].join("|"),
  "uy",
);

const isPairAt = (text: string, at: number): boolean => (text.codePointAt(at) ?? 0) > 0xffff;

function mayBreakAt(text: string, at: number): boolean {
  BREAK.lastIndex = at;
  return at === text.length || (!isPairAt(text, at - 1) && BREAK.test(text));
}

/** Where a full line from `start` would end. Width is counted in code points. */
function marginFrom(text: string, start: number): number {
  let at = start;
  for (let column = 0; column < WIDTH && at < text.length; column += 1) at += isPairAt(text, at) ? 2 : 1;
  return at;
}

function endOfLine(text: string, start: number): number {
  const margin = marginFrom(text, start);
  let word = margin;
  while (word > start && !mayBreakAt(text, word)) word -= 1;
  if (word === margin) return margin;
  const nextMargin = marginFrom(text, word);
  for (let at = margin + 1; at <= nextMargin; at += 1) if (mayBreakAt(text, at)) return word;
  // The word at the margin fits on no line, so it is cut: after its last hyphen, if it has one.
  const head = text.slice(word, margin);
  const hyphen = head.lastIndexOf("-");
  return hyphen > 0 && /[^-]/.test(head.slice(0, hyphen)) ? word + hyphen + 1 : margin;
}

const expandTabs = (line: string): string =>
  line
    .split("\t")
    .map((cell, at, cells) =>
      at === cells.length - 1 ? cell : cell + " ".repeat(TAB_WIDTH - ([...cell].length % TAB_WIDTH)),
    )
    .join("");

export function wrap(line: string): string[] {
  const text = line.includes("\t") ? expandTabs(line) : line;
  if (text.length <= WIDTH) return [text];
  const lines: string[] = [];
  for (let start = 0; start < text.length; ) {
    const end = endOfLine(text, start);
    lines.push(text.slice(start, end));
    start = end;
  }
  return lines;
}

export interface TextLayout {
  readonly lines: readonly string[];
  /** The same lines with links reduced to their text. One that was not wrapped ends in a line break. */
  readonly plain: readonly string[];
}

export const MAX_LINES: number = 100_000;
const CUT_NOTE: string = `[The page is cut here, after ${MAX_LINES} lines.]`;

/** A marker, `【id†text†host】`, can be wrapped anywhere, so its state goes from line to line. */
function linkStripper(): (line: string) => string {
  let part: "outside" | "id" | "text" | "host" = "outside";
  return (line) => {
    if (part === "outside" && !line.includes("【")) return line;
    let kept = "";
    for (const piece of line.split(/([【†】])/)) {
      if (piece === "【") part = "id";
      else if (piece === "】") part = "outside";
      else if (piece === "†" && part !== "outside") part = part === "id" ? "text" : "host";
      else if (part === "outside" || part === "text") kept += piece;
    }
    return kept;
  };
}

/** Wraps `text`, and makes one empty line of each run of blank ones. */
export function layOut(text: string): TextLayout {
  const lines: string[] = [];
  const plain: string[] = [];
  const strip = linkStripper();
  for (const line of text.split("\n")) {
    const isBlank = line.trim() === "";
    if (isBlank && lines.at(-1) === "") continue;
    const pieces = wrap(isBlank ? "" : line);
    for (const [at, piece] of pieces.entries()) {
      if (lines.length === MAX_LINES) return { lines: [...lines, CUT_NOTE], plain: [...plain, CUT_NOTE] };
      lines.push(piece);
      plain.push(strip(piece) + (at === pieces.length - 1 ? "\n" : ""));
    }
  }
  return { lines, plain };
}
