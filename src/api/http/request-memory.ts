import type { Middleware } from "koa";
import type { BodyMemory } from "../run/body-memory.ts";
import { callerKey } from "./request-log.ts";
import { hangUpSignal } from "./send.ts";

/** A request's bytes count until its handler has ended and its reply is sent, so a slow reader keeps them. */
export const holdMemory =
  (memory: BodyMemory): Middleware =>
  async (context, next) => {
    const hold = memory.open(callerKey(context)?.name ?? null);
    context.state.memory = hold;
    const release = hold.keep();
    const hangUp = hangUpSignal(context);
    if (!hangUp.aborted) hangUp.addEventListener("abort", hold.keep(), { once: true });
    await next().finally(release);
  };
