import { inTime } from "../until.ts";

export class TooSlow extends Error {}

export const within = <T>(
  seconds: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> =>
  inTime(seconds, () => new TooSlow(`It took more than ${seconds} s (browser.timeoutSeconds).`), [signal], work);
