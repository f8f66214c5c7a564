/** Changing it changes what every seed does. */
export const RUNS_PER_SEED = 100;
