/** A worker runs many files and loads this folder once, so an `afterAll` at the top of a helper would serve only the first. */
const opened = [];

/** Closes it when the file's tests have ended. */
export function kept(closable) {
  opened.push(closable);
  return closable;
}

export const closeKept = () => Promise.all(opened.splice(0).map((it) => it.close()));
