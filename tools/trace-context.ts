import { AsyncLocalStorage } from "node:async_hooks";

type TraceHeaders = Readonly<Record<string, string>>;

/** Holds a traced run's way to name its current span. It costs nothing until a run is traced. */
export const traceContext: AsyncLocalStorage<() => TraceHeaders> = new AsyncLocalStorage();

/** W3C's `traceparent` and `tracestate`, for a request that is made for the current run. Undefined if it is not traced. */
export const currentTraceHeaders = (): TraceHeaders | undefined => traceContext.getStore()?.();
