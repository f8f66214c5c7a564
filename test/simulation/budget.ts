/** A round of a key with a budget reserves its output in steps, and is read no further while a step is under way. */

/** Wraps the meter's entry, and notes in the client's latest round when each step was granted, and how one was not. */
export function watchSteps({ clock, count }, client, entry) {
  const { reserveMore } = entry;
  entry.reserveMore = async (usedTokens) => {
    const step = { usedTokens, grantedAtMs: Infinity, isRefused: false, hasFailed: false };
    client.rounds.at(-1).steps.push(step);
    const isGranted = await reserveMore(usedTokens).catch((error) => {
      step.hasFailed = true;
      throw error;
    });
    if (isGranted) step.grantedAtMs = clock.nowMs;
    step.isRefused = !isGranted;
    count(isGranted ? "budget step" : "budget step refused");
    return isGranted;
  };
  return entry;
}

/** The tokens that could be read before `timeMs`. */
export const countGranted = ({ steps }, timeMs) =>
  steps.find(({ grantedAtMs }) => grantedAtMs >= timeMs)?.usedTokens ?? Infinity;

/**
 * Where a round must end, however far the engine has got: at a step that the disk failed, that was waiting when the run
 * was cancelled, or that was refused to a key which has indeed spent all of its budget.
 */
export function findBudgetEnd({ steps }, entry, isSpent) {
  const last = steps.at(-1);
  const hasCause = last?.hasFailed || (last?.isRefused && (isSpent || entry.outcome === "cancelled"));
  return hasCause ? last.usedTokens : Infinity;
}
