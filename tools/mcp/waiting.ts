export const noAnswer = (timeoutMs: number): Error => new Error(`no answer within ${timeoutMs / 1000} seconds`);

export function within<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(noAnswer(timeoutMs)), timeoutMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** For a courtesy, whose failure changes nothing. */
export const allow = (timeoutMs: number, work: Promise<unknown>): Promise<unknown> =>
  within(timeoutMs, work).catch(() => undefined);
