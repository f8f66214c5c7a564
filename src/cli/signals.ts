const STOP_SIGNALS: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM"];

/** Handles the first request to stop. A second one gets the system's default, and ends the process at once. */
export function onStopSignal(stop: (signal: NodeJS.Signals) => void): void {
  const handle = (signal: NodeJS.Signals): void => {
    for (const name of STOP_SIGNALS) process.off(name, handle);
    stop(signal);
  };
  for (const name of STOP_SIGNALS) process.on(name, handle);
}
