/** The entry point of a thread that takes slow work. It lowers its own priority, and then runs the script in its `argv`. */
import { constants, getPriority, setPriority } from "node:os";
import { pathToFileURL } from "node:url";

/** On a busy core, it then gets a third as much time as other threads. */
const NICE_STEP: number = 5;

// Only on Linux does a thread have a priority of its own. Elsewhere this would slow the whole server.
if (process.platform === "linux") setPriority(Math.min(getPriority() + NICE_STEP, constants.priority.PRIORITY_LOW));
await import(pathToFileURL(process.argv[2] as string).href);
