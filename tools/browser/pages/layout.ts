import { wrap } from "./wrap.ts";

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
