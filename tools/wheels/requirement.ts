/** Parses pip's requirements: https://packaging.python.org/en/latest/specifications/dependency-specifiers/ */
import { satisfies, valid, validRange } from "@renovatebot/pep440";

/** The values of `python_version`, `sys_platform` and the like. */
export type Markers = Readonly<Record<string, string>>;

export interface Requirement {
  /** Normalized, as the extras are. */
  readonly name: string;
  readonly extras: readonly string[];
  /** Such as `>=1.1,<1.4`, or empty. */
  readonly specifier: string;
  /** The condition after the semicolon. */
  readonly marker: string | undefined;
}

const REQUIREMENT: RegExp = /^\s*([a-z\d][\w.-]*)\s*(?:\[([^\]]*)\])?\s*\(?([^;()]*)\)?\s*(?:;(.*))?$/i;
const MARKER_TOKEN: RegExp = /"[^"]*"|'[^']*'|not\s+in\b|[\w.]+|[<>=!~]+|\S/g;

/** Names that differ only in case and punctuation are one project's. */
export const normalizeName = (name: string): string => name.toLowerCase().replace(/[-_.]+/g, "-");

export function parseRequirement(text: string): Requirement {
  const [, name, extras = "", versions = "", marker] = text.match(REQUIREMENT) ?? [];
  const specifier = versions.replace(/\s+/g, "").replace(/,$/, "");
  if (name === undefined || !validRange(specifier))
    throw new Error(`${JSON.stringify(text)} is not a package's name, with or without versions such as >=1.2.`);
  return { name: normalizeName(name), extras: (extras.match(/[\w.-]+/g) ?? []).map(normalizeName), specifier, marker };
}

function compare(left: string, operator: string, right: string): boolean {
  if (operator === "in") return right.includes(left);
  if (operator.startsWith("not")) return !right.includes(left);
  if (valid(left) !== null && validRange(operator + right))
    return satisfies(left, operator + right, { prereleases: true });
  return operator === "!=" ? left !== right : operator.endsWith("=") && left === right;
}

/** Whether a marker holds where `extra` is asked for. `and` binds more tightly than `or`. */
export function evaluateMarker(marker: string, markers: Markers, extra: string): boolean {
  const tokens: string[] = marker.match(MARKER_TOKEN) ?? [];
  const skip = (token: string): boolean => tokens[0] === token && tokens.shift() !== undefined;
  const readValue = (token: string): string => (/^["']/.test(token) ? token.slice(1, -1) : (markers[token] ?? ""));

  function readTerm(): boolean {
    if (skip("(")) {
      const holds = readAlternatives();
      skip(")");
      return holds;
    }
    const [left = "", operator = "", right = ""] = tokens.splice(0, 3);
    if (left === "extra") return compare(extra, operator, normalizeName(readValue(right)));
    if (right === "extra") return compare(normalizeName(readValue(left)), operator, extra);
    return compare(readValue(left), operator, readValue(right));
  }

  function readAlternatives(): boolean {
    const alternatives: boolean[] = [];
    do {
      const terms = [readTerm()];
      while (skip("and")) terms.push(readTerm());
      alternatives.push(terms.every(Boolean));
    } while (skip("or"));
    return alternatives.some(Boolean);
  }
  return readAlternatives();
}

/** What a wheel needs on this Python, with these extras, by the text of its METADATA. */
export function readDependencies(metadata: string, extras: readonly string[], markers: Markers): Requirement[] {
  // The description follows the headers, and may quote them.
  const [headers = ""] = metadata.split(/\r?\n\r?\n/, 1);
  const applies = (marker: string | undefined): boolean =>
    marker === undefined || ["", ...extras].some((extra) => evaluateMarker(marker, markers, extra));
  // A line that does not apply is not parsed, since an unused extra may name a URL.
  return [...headers.matchAll(/^Requires-Dist:\s*([^;\r\n]*)(?:;(.*))?$/gim)]
    .filter(([, , marker]) => applies(marker))
    .map(([, text = ""]) => parseRequirement(text));
}
