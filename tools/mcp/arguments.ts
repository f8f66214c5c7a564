import { errorText } from "./failures.ts";

export type Arguments = Record<string, unknown>;

const STRINGS_AND_NUMBERS: RegExp = /"[^"\\]*(?:\\.[^"\\]*)*"|[\d.eE+-]+/g;

const isRounded = (token: string): boolean => /^-?\d{16,}$/.test(token) && String(Number(token)) !== token;

/** Does not validate against the function's schema. The server does that. */
export function parseArguments(input: string): Arguments {
  let value: unknown;
  try {
    value = JSON.parse(input.trim() || "{}");
  } catch (error) {
    throw new Error(`The arguments are not valid JSON: ${errorText(error)}`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new Error("The arguments must be a JSON object.");
  }
  // A 64-bit id that lost its last digits would name some other record.
  const rounded = input.match(STRINGS_AND_NUMBERS)?.find(isRounded);
  if (rounded) throw new Error(`The number ${rounded} has too many digits to be sent exactly. Write it as a string.`);
  return value as Arguments;
}
