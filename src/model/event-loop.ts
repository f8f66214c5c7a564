import { setImmediate } from "node:timers/promises";

/** Validating, decoding and rendering this many messages each take milliseconds. */
const MANY_MESSAGES: number = 200;

/** Lets other streams run between those steps, if the request has many messages. */
export async function yieldToEventLoop(messages: number): Promise<void> {
  if (messages <= MANY_MESSAGES) return;
  // After I/O, one immediate comes in the same turn of the event loop, before any timer or other I/O.
  await setImmediate();
  await setImmediate();
}
