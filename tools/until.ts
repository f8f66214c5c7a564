/**
 * Gives `work` a signal that fires with any of `signals`, and rejects with that one's reason at once.
 * `AbortSignal.any` would do, but on Node 20 it leaks through a signal that lives long.
 */
export async function runAbortable<T>(
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  for (const signal of signals) signal.throwIfAborted();
  const joined = new AbortController();
  const stop = (event: Event): void => joined.abort((event.target as AbortSignal).reason);
  const stopped = new Promise<never>((_, reject) =>
    joined.signal.addEventListener("abort", () => reject(joined.signal.reason)),
  );
  for (const signal of signals) signal.addEventListener("abort", stop);
  try {
    return await Promise.race([stopped, work(joined.signal)]);
  } finally {
    for (const signal of signals) signal.removeEventListener("abort", stop);
  }
}

/** The same, with a time limit. On timeout it rejects with the error that `late` returns. */
export async function withTimeout<T>(
  seconds: number,
  late: () => Error,
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const clock = new AbortController();
  const timer = setTimeout(() => clock.abort(late()), seconds * 1000);
  try {
    return await runAbortable([...signals, clock.signal], work);
  } finally {
    clearTimeout(timer);
  }
}
