import { RuntimeError } from "../../errors.ts";
import type { ReadBudget } from "../../store/history/values.ts";
import type { KeyScope } from "./scope.ts";

/** Counts what a request loads from the store towards `limits.bodiesMb`. */
export const memoryBudget =
  ({ memory }: KeyScope): ReadBudget =>
  (bytes) =>
    memory?.add(bytes);

/** Refuses a history that passes `limits.conversationMb`. */
export function sizeBudget({ services }: KeyScope, param?: string, compacts: boolean = false): ReadBudget {
  const { conversationMb } = services.limits;
  // Compaction is the way out for a history that has reached the limit.
  const limitMb = compacts ? 2 * conversationMb : conversationMb;
  let totalBytes = 0;
  return (bytes) => {
    totalBytes += bytes;
    if (totalBytes <= limitMb * 2 ** 20) return;
    throw new RuntimeError({
      code: "conversation_too_large",
      param,
      problem: `The stored history, since its last compaction and with what is added, is larger than ${conversationMb} MB, which is limits.conversationMb.`,
      remedy:
        "Compact it while it is under twice that, delete some of its items, or start a new one. It can still be listed.",
    });
  };
}

/** Both, for the history that a request continues. */
export function historyBudget(
  scope: KeyScope,
  param?: string,
  size: ReadBudget = sizeBudget(scope, param),
): ReadBudget {
  return (bytes) => {
    size(bytes);
    scope.memory?.add(bytes);
  };
}
