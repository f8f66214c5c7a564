export interface StdioServer {
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
}

export interface HttpServer {
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export type McpServer = StdioServer | HttpServer;

export interface McpLimits {
  /** For connecting and listing together, and then again for a call. */
  readonly timeoutSeconds: number;
}

/** As a namespace, these would be taken for a role, or for another tool. */
export const RESERVED_LABELS: readonly string[] = [
  "all",
  "assistant",
  "browser",
  "developer",
  "functions",
  "python",
  "system",
  "user",
];

export type Redact = (text: string) => string;

/** Hiding `1` or `true` would protect nothing, and would spoil most results. */
const NO_SECRET: RegExp = /^(.{0,3}|true|false)$/i;
/** A shorter value is redacted only as a whole word: `info`, but not in `information`. */
const DISTINCT_CHARACTERS: number = 8;
/** An escape such as `\n` or `%20` ends in a letter or digit, but still separates two words. */
const WORD_START: string = String.raw`(?<=^|[^A-Za-z0-9]|\\[nrt]|(?:%|\\x|\\u00)\w\w)`;

/** The spellings in which a value comes back: whole or by line, without its `Bearer`, inside JSON, inside a URL. */
function listSpellings(value: string): string[] {
  const parts = [value, value.replace(/^\s*(bearer|basic|token)\s+/i, ""), ...value.split(/\p{Cc}/u)];
  return parts
    .map((part) => part.trim())
    .filter((part) => !NO_SECRET.test(part))
    .flatMap((part) => [part, JSON.stringify(part).slice(1, -1), encodeURIComponent(part)]);
}

function toPattern(secret: string): string {
  const literal = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return secret.length < DISTINCT_CHARACTERS ? `${WORD_START}${literal}(?![A-Za-z0-9])` : literal;
}

const SECRET_NAME: RegExp = /key|token|secret|pass|pwd|auth|cred|cookie|pin\b/i;
/** A path, a short word such as `production`, or a port. */
const PLAIN_VALUE: RegExp = /^(?:(?:[~.]{0,2}|[A-Z]:)(?:[/\\][\w .-]{1,24})+[/\\]?|[a-z]{1,12}|\d{1,5})$/;

/** Hiding a folder or a mode would spoil every result that names it. Whatever may be a secret is still hidden. */
const isPlainSetting = (name: string, value: string): boolean => !SECRET_NAME.test(name) && PLAIN_VALUE.test(value);

/** Servers quote their keys in errors and logs, and what they say goes on to the model and to API clients. */
export function createRedactor(server: McpServer): Redact {
  const variables = "url" in server ? [] : Object.entries(server.env ?? {}).filter((each) => !isPlainSetting(...each));
  const values = "url" in server ? Object.values(server.headers ?? {}) : variables.map(([, value]) => value);
  const longestFirst = [...new Set(values.flatMap(listSpellings))].sort((a, b) => b.length - a.length);
  if (longestFirst.length === 0) return (text) => text;
  const pattern = new RegExp(longestFirst.map(toPattern).join("|"), "g");
  return (text) => text.replace(pattern, "[hidden]");
}
