/** What the page keeps over a reload. It is for this tab only, and all of it goes when the key changes. */
const PREFIX: string = "harmony-runtime.";

export function readStored<Value>(name: string): Value | undefined {
  return JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "null") ?? undefined;
}

/** A value that does not fit is forgotten, since an older one would be mistaken for it. */
export function writeStored(name: string, value: unknown): void {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(PREFIX + name);
  }
}

export function clearStored(): void {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
}
