import { stripVTControlCharacters } from "node:util";
import { ProtocolError, ProtocolErrorCode, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client";
import { LOST_ANSWER_CODE, messageOf } from "./failures.ts";
import type { Hide } from "./secrets.ts";

const MAX_CAUSE_CHARACTERS: number = 300;
const MAX_STDERR_CHARACTERS: number = 600;

export const isTimeout = (error: unknown): boolean =>
  error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

export const isServersOwn = (error: unknown): error is ProtocolError =>
  error instanceof ProtocolError && error.code !== LOST_ANSWER_CODE;

/** The protocol says 404 for a session that has ended. Many servers say 400. */
export const isSessionRefusal = (error: unknown): boolean =>
  error instanceof SdkHttpError && (error.status === 404 || error.status === 400);

export function isVersionRefusal(error: unknown): boolean {
  const code = ProtocolErrorCode.UnsupportedProtocolVersion;
  if (error instanceof SdkHttpError) return String(error.data.text).includes(`${code}`);
  return error instanceof ProtocolError && error.code === code;
}

function wordsOf(error: unknown): string {
  if (error instanceof SdkHttpError) {
    return `HTTP ${error.status} ${error.message.replace("Error POSTing to endpoint: ", "")}`;
  }
  // fetch says only that it failed. Where a name has several addresses, the reasons lie one level further down.
  if (error instanceof TypeError && error.cause) return wordsOf(error.cause);
  if (error instanceof AggregateError) return error.errors.map(wordsOf).join(", ");
  const { code, path } = Object(error) as NodeJS.ErrnoException;
  return code === "ENOENT" ? `the command ${path} was not found` : messageOf(error);
}

/** One line that is safe in a terminal. Secrets are redacted before clipping, or half of one could remain. */
export function causeOf(error: unknown, stderr: string, hide: Hide): string {
  const oneLine = (text: string): string =>
    hide(stripVTControlCharacters(text))
      .replace(/^ {4}at .*$/gm, "")
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
  const cause = oneLine(wordsOf(error)).slice(0, MAX_CAUSE_CHARACTERS).replace(/\.$/, "");
  const tail = oneLine(stderr).slice(-MAX_STDERR_CHARACTERS);
  return tail ? `${cause} (its stderr ends: ${tail})` : cause;
}
