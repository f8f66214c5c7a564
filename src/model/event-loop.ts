/** Keeps the large requests of a few from taking the event loop from everyone else. */
import { setImmediate, setTimeout } from "node:timers/promises";

/** Validating, decoding and rendering this many messages each take milliseconds. */
const MANY_MESSAGES: number = 200;
/** A shorter step needs no pause after it. */
const LONG_STEP_MS: number = 2;

/** The smallest first, so that an ordinary long history does not wait behind huge ones. */
const waiting: { readonly messages: number; resume(): void }[] = [];
let isResuming: boolean = false;

/**
 * Comes before a synchronous step whose time grows with `messages`. Such steps run one at a time, and after a long one
 * others get the event loop for as long again: a small request needs many of its turns to reach its first token.
 */
export async function yieldToEventLoop(messages: number): Promise<void> {
  if (messages <= MANY_MESSAGES) return;
  await new Promise<void>((resume) => {
    waiting.splice(waiting.findLastIndex((it) => it.messages <= messages) + 1, 0, { messages, resume });
    if (!isResuming) void resumeInTurn();
  });
}

async function resumeInTurn(): Promise<void> {
  isResuming = true;
  // After I/O, one immediate comes in the same turn of the event loop, before any timer or other I/O.
  await setImmediate();
  await setImmediate();
  while (waiting.length > 0) {
    const startMs = performance.now();
    waiting.shift()?.resume();
    await setImmediate();
    const stepMs = performance.now() - startMs;
    if (stepMs > LONG_STEP_MS) await setTimeout(stepMs);
  }
  isResuming = false;
}

const MESSAGES_PER_STEP: number = 5000;

/** For a loop over a history: whether to call `yieldToEventLoop` before the message at `index`. */
export const endsStep = (index: number): boolean => index % MESSAGES_PER_STEP === MESSAGES_PER_STEP - 1;
