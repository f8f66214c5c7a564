import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { RuntimeError } from "../../errors.ts";
import type { HttpFailure } from "./failures.ts";

/** Outlasts a client's own retries. It is no longer, since the replica may have died of something else. */
const REFUSED_SECONDS: number = 60;
const MAX_CALLS: number = 10_000;

/** A call that never arrived, or that was turned away with a status other than 500, has killed nothing. */
export const mayHaveKilled = ({ code, status, wasNeverSent }: HttpFailure): boolean =>
  code === "unavailable" && !wasNeverSent && (status === undefined || status === 500);

export const diedOnCall = (): RuntimeError =>
  new RuntimeError({
    code: "engine_failed",
    problem: "A replica of the engine went down while it had this request, so the request is not sent to the others.",
    remedy: `Change it, or send it again in ${REFUSED_SECONDS} seconds. The engine's log has the cause.`,
  });

/** The calls that replicas have died on. A client that sends one again would take down the next replica. */
export class FatalCalls {
  /** True if the call is refused, and false if it is only suspected. */
  readonly #calls: LRUCache<string, boolean> = new LRUCache({ max: MAX_CALLS, ttl: REFUSED_SECONDS * 1000 });

  /** One of several calls that were lost together is probably harmless, so it is refused only the second time. */
  add(content: string, wasOnlyCall: boolean): void {
    const digest = hash("sha256", content);
    this.#calls.set(digest, wasOnlyCall || this.#calls.has(digest));
  }

  isRefused(describe: () => string): boolean {
    return this.#calls.size > 0 && this.#calls.get(hash("sha256", describe())) === true;
  }
}
