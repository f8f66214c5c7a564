/** The guest's handle on what runs inside vm2. */
export interface Notebook {
  /** Takes a cell's value, which may be a promise. */
  begin(value: unknown): void;
  fail(error: unknown): void;
  hasFailed(): boolean;
  /** When the next timer is due, by `Date.now()`. */
  nextTimerAt(): number | undefined;
  fireTimer(): void;
  /** Prints the value, and gives whether the cell succeeded. */
  finish(): boolean;
  reset(): void;
}

interface Timer {
  readonly id: number;
  readonly atMs: number;
  readonly everyMs: number | undefined;
  readonly run: () => void;
}

type Inspect = (value: unknown, options: object) => string;

/**
 * Its source is evaluated inside vm2, so it may name nothing outside itself. Values are formatted there, since Node
 * sees only empty proxies of them, and so that nothing but strings is passed out.
 */
export function prelude(inspect: Inspect, write: (text: string) => void, watchName: string): Notebook {
  const show = (value: unknown): string => inspect(value, { depth: 6 });
  const format = (first: unknown, ...rest: unknown[]): string => {
    const plain = (value: unknown): string => (typeof value === "string" ? value : show(value));
    const fill = (mark: string): string => {
      if (mark === "%%") return "%";
      if (rest.length === 0) return mark;
      const value = rest.shift();
      return mark === "%i" ? String(Math.trunc(Number(value))) : plain(value);
    };
    const head = typeof first === "string" && rest.length > 0 ? first.replace(/%[sdifoO%]/g, fill) : plain(first);
    return [head, ...rest.map(plain)].join(" ");
  };
  const log = (...values: unknown[]): void =>
    write(`${values.length > 0 ? format(values[0], ...values.slice(1)) : ""}\n`);
  const assert = (holds: unknown, ...values: unknown[]): void =>
    holds ? undefined : log("Assertion failed", ...values);
  Object.assign(console, { log, info: log, warn: log, error: log, debug: log, dir: log, table: log, assert });
  Error.prepareStackTrace = (error: Error, sites: NodeJS.CallSite[]): string => {
    const inCells = sites.filter((site) => site.getFileName()?.startsWith("<cell "));
    const frames = inCells.map(
      (site) => `${site.getFunctionName() ?? ""} ${site.getFileName()}:${site.getLineNumber()}`,
    );
    return [error, ...frames.map((frame) => frame.trim())].join("\n    at ");
  };

  // Timers fire only through `fireTimer`, which keeps them within a call and its time limit.
  let timers: Timer[] = [];
  let lastId = 0;
  const schedule = (timer: Timer): void => {
    timers.splice(timers.findLastIndex(({ atMs }) => atMs <= timer.atMs) + 1, 0, timer);
  };
  const setter =
    (repeats: boolean) =>
    (callback: (...values: unknown[]) => void, delay: unknown, ...values: unknown[]): number => {
      const delayMs = Math.max(Number(delay) || 0, 0);
      const everyMs = repeats ? delayMs : undefined;
      schedule({ id: ++lastId, atMs: Date.now() + delayMs, everyMs, run: () => callback(...values) });
      return lastId;
    };
  const clear = (id: unknown): void => {
    timers = timers.filter((timer) => timer.id !== id);
  };
  const [setTimeout, setInterval] = [setter(false), setter(true)];
  Object.assign(globalThis, { setTimeout, setInterval, clearTimeout: clear, clearInterval: clear });

  const watch = (value: unknown): void => {
    if (value instanceof Promise) value.catch((reason) => log(`Uncaught (in promise) ${String(reason)}`));
  };
  Object.defineProperty(globalThis, watchName, { value: watch });

  let cell: { outcome?: { value: unknown }; hasFailed?: boolean } = {};
  const fail = (error: unknown): void => {
    cell.hasFailed = true;
    log(error instanceof Error ? String(error.stack ?? error) : `Uncaught ${show(error)}`);
  };
  return {
    begin(value: unknown): void {
      const own = cell;
      const keep = (settled: unknown): void => {
        own.outcome = { value: settled };
      };
      if (value instanceof Promise) value.then(keep, fail);
      else keep(value);
    },
    fail,
    hasFailed: () => cell.hasFailed === true,
    nextTimerAt: () => timers[0]?.atMs,
    fireTimer(): void {
      const timer = timers.shift();
      if (timer?.everyMs !== undefined) schedule({ ...timer, atMs: Date.now() + timer.everyMs });
      timer?.run();
    },
    finish(): boolean {
      if (cell.hasFailed) return false;
      if (cell.outcome === undefined) log("[ERROR] The code waits for a promise that nothing will settle.");
      else if (cell.outcome.value !== undefined) log(show(cell.outcome.value));
      return cell.outcome !== undefined;
    },
    reset(): void {
      [cell, timers] = [{}, []];
    },
  };
}
