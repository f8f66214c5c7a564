import { setTimeout } from "node:timers/promises";
import type { Middleware } from "koa";
import { RuntimeError } from "../errors.ts";
import { hangUpOf } from "./hang-up.ts";

const POLL_MS: number = 20;

export interface DrainSettings {
  /** How long new runs are still taken, while a load balancer notices that the server is not ready. */
  readonly noticeSeconds: number;
  /** How long the runs in progress then get. */
  readonly seconds: number;
}

export const shuttingDown = (): RuntimeError =>
  new RuntimeError({ code: "unavailable", problem: "The server is shutting down.", retryAfterSeconds: 1 });

/** A server's way out of service. */
export class Drain {
  state: "serving" | "leaving" | "refusing" = "serving";
  #posts: number = 0;

  /** Counts the requests that are worth waiting for. */
  readonly middleware: Middleware = (context, next) => {
    // The client's next request then goes through the load balancer again.
    if (this.state !== "serving") context.set("connection", "close");
    const over = context.method === "POST" ? hangUpOf(context) : undefined;
    if (over?.aborted === false) {
      this.#posts += 1;
      over.addEventListener("abort", () => (this.#posts -= 1));
    }
    return next();
  };

  /** Resolves to whether all work has ended in time. */
  async run({ noticeSeconds, seconds }: DrainSettings, hasOtherWork: () => boolean): Promise<boolean> {
    if (this.state === "serving") this.state = "leaving";
    await setTimeout(noticeSeconds * 1000);
    this.state = "refusing";
    const deadlineMs = performance.now() + seconds * 1000;
    while (this.#posts > 0 || hasOtherWork()) {
      if (performance.now() >= deadlineMs) return false;
      await setTimeout(POLL_MS);
    }
    return true;
  }
}
