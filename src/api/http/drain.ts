import { setTimeout } from "node:timers/promises";
import { RuntimeError } from "../../errors.ts";

const POLL_MS: number = 20;

export interface DrainSettings {
  /** How long new runs are still accepted, while a load balancer notices that the server is not ready. */
  readonly noticeSeconds: number;
  /** How long to wait after that for the runs in progress. */
  readonly seconds: number;
}

export const shuttingDown = (): RuntimeError =>
  new RuntimeError({ code: "unavailable", problem: "The server is shutting down.", retryAfterSeconds: 1 });

/** Takes a server out of service without cutting its runs short. */
export class Drain {
  state: "serving" | "leaving" | "refusing" = "serving";
  #requests: number = 0;

  /** The drain waits for this request, until `isOver` fires. */
  waitFor(isOver: AbortSignal): void {
    if (isOver.aborted) return;
    this.#requests += 1;
    isOver.addEventListener("abort", () => (this.#requests -= 1));
  }

  /** Resolves to whether all work has ended in time. */
  async run({ noticeSeconds, seconds }: DrainSettings, hasOtherWork: () => boolean): Promise<boolean> {
    if (this.state === "serving") this.state = "leaving";
    await setTimeout(noticeSeconds * 1000);
    this.state = "refusing";
    const deadlineMs = performance.now() + seconds * 1000;
    while (this.#requests > 0 || hasOtherWork()) {
      if (performance.now() >= deadlineMs) return false;
      await setTimeout(POLL_MS);
    }
    return true;
  }
}
