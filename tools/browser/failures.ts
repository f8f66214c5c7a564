import { withTimeout } from "../until.ts";

const CAUSES: Readonly<Record<string, string>> = {
  EACCES: "Permission was denied",
  EAI_AGAIN: "The host's name could not be looked up",
  ECONNREFUSED: "The connection was refused",
  ECONNRESET: "The connection was closed early",
  ENOENT: "There is no such file",
  ENOTDIR: "There is no such file",
  ENOTFOUND: "There is no such host",
  Z_BUF_ERROR: "The compressed reply is cut short",
  Z_DATA_ERROR: "The compressed reply is damaged",
};

/** The system's own messages name paths and addresses of the host, which the model is not to read. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const { code = "", syscall } = error as NodeJS.ErrnoException;
  if (code in CAUSES) return `${CAUSES[code]}.`;
  return syscall !== undefined || error.message === "" ? `The system reported ${code}.` : error.message;
}

export const pageTooLarge = (pageMb: number): Error => new Error(`It is larger than ${pageMb} MB (browser.pageMb).`);

export const BYTES_PER_MB: number = 2 ** 20;

export class TooSlow extends Error {}

export const withDeadline = <T>(
  seconds: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> =>
  withTimeout(seconds, () => new TooSlow(`It took more than ${seconds} s (browser.timeoutSeconds).`), [signal], work);
