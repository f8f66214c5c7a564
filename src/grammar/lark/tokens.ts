import { RuleError } from "../refusal.ts";

const KINDS = {
  skip: /[ \t\r]+|\\ *\r?\n|(?:\/\/|#)[^\n]*/y,
  newline: /\n/y,
  string: /"(?:[^"\\\n]|\\.)*"i?/y,
  regex: /\/(?:[^/\\\n]|\\.)+\/[a-z]*/y,
  name: /[a-zA-Z_]\w*/y,
  number: /-?\d+/y,
  directive: /%\w+/y,
  mark: /->|\.\.|[:|()[\]{}?*+~.,!]/y,
} as const;

export interface Token {
  readonly kind: Exclude<keyof typeof KINDS, "skip">;
  readonly text: string;
  readonly line: number;
}

/** Ends with a newline. A line that begins with a bar is joined to the one before. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let line = 1;
  for (let at = 0; at < source.length; ) {
    const [kind, text] = tokenAt(source, at, line);
    if (text === "|") while (tokens.at(-1)?.kind === "newline") tokens.pop();
    if (kind !== "skip") tokens.push({ kind, text, line });
    if (text.endsWith("\n")) line += 1;
    at += text.length;
  }
  return [...tokens, { kind: "newline", text: "\n", line }];
}

function tokenAt(source: string, at: number, line: number): [keyof typeof KINDS, string] {
  for (const [kind, pattern] of Object.entries(KINDS)) {
    pattern.lastIndex = at;
    const text = pattern.exec(source)?.[0];
    if (text !== undefined) return [kind as keyof typeof KINDS, text];
  }
  throw new RuleError(`line ${line} cannot be read from ${JSON.stringify(source.slice(at, at + 20))}`, "Correct it.");
}

const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t", f: "\f", '"': '"', "\\": "\\" };

/** The text of a string token. As in Python, an unknown escape keeps its backslash. */
export const unquote = (quoted: string): string =>
  quoted
    .slice(1, quoted.lastIndexOf('"'))
    .replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.)/g, (whole, code: string) =>
      code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? whole),
    );
