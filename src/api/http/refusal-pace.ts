/** A client that retries at once would otherwise keep the event loop, and the queue of new connections, to itself. */
import { setTimeout } from "node:timers/promises";
import type { Middleware } from "koa";
import { callerKey } from "./request-log.ts";

/** A key gets this many error replies at once, and then one for each gap. */
const BURST: number = 50;
const GAP_MS: number = 50;
const MAX_DELAY_MS: number = 2000;

export class RefusalPace {
  /** When each key will have its whole burst again. */
  readonly #restedAtMs: Map<string, number> = new Map();

  /** Counts a refusal, and says how long to hold it back. */
  delayMs(key: string, nowMs: number): number {
    const owedMs = Math.max((this.#restedAtMs.get(key) ?? 0) - nowMs, 0) + GAP_MS;
    const delayMs = Math.min(Math.max(owedMs - BURST * GAP_MS, 0), MAX_DELAY_MS);
    this.#restedAtMs.set(key, nowMs + Math.min(owedMs, BURST * GAP_MS + MAX_DELAY_MS));
    return delayMs;
  }
}

export function paceRefusals(): Middleware {
  const pace = new RefusalPace();
  return async (context, next) => {
    try {
      await next();
    } catch (error) {
      const key = callerKey(context)?.name;
      const delayMs = key === undefined ? 0 : pace.delayMs(key, performance.now());
      if (delayMs > 0) await setTimeout(delayMs);
      throw error;
    }
  };
}
