import { useEffect, useState } from "preact/hooks";
import { ApiError, fetchJson } from "./api.ts";

const RETRY_MS: number = 2000;

export interface Resource<Body> {
  /** The latest reply for this path. It stays while a refresh is on its way, or has failed. */
  readonly body?: Body;
  /** The reply for the path before, until this one's has come. */
  readonly earlier?: Body;
  readonly error?: Error;
  reload(): void;
}

/** Fetches `path`, and again after the time that `refreshMs` gives. It tries again while the server is down or loading. */
export function useResource<Body>(path: string, refreshMs?: (body: Body) => number | undefined): Resource<Body> {
  const [state, setState] = useState<{ path?: string; body?: Body; error?: Error }>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const leaving = new AbortController();
    let timer: number | undefined;
    function loadAfter(delayMs: number | undefined): void {
      if (delayMs !== undefined)
        timer = window.setTimeout(() => (document.hidden ? loadAfter(RETRY_MS) : load()), delayMs);
    }
    async function load(): Promise<void> {
      try {
        const body = await fetchJson<Body>(path, { signal: leaving.signal });
        if (leaving.signal.aborted) return;
        setState({ path, body });
        loadAfter(refreshMs?.(body));
      } catch (error) {
        if (leaving.signal.aborted) return;
        setState((last) => ({ path, body: last.path === path ? last.body : undefined, error: error as Error }));
        if (error instanceof ApiError && [0, 502, 503].includes(error.status)) loadAfter(RETRY_MS);
      }
    }
    void load();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [path, attempt]);
  const reload = (): void => setAttempt((count) => count + 1);
  return state.path === path ? { ...state, reload } : { earlier: state.body, reload };
}

export interface Action {
  readonly isBusy: boolean;
  readonly error?: Error;
  /** Does nothing while the last one is in progress. */
  start(work: () => Promise<unknown>): void;
}

/** The state of something that a button starts. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "start">>({ isBusy: false });
  function start(work: () => Promise<unknown>): void {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error: Error) => setState({ isBusy: false, error }),
    );
  }
  return { ...state, start };
}
