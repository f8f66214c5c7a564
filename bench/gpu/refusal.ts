import { RuntimeError } from "../../src/errors.ts";

/** A refusal by the runtime or the system, such as a folder that is missing or full, is no bug and needs no stack. */
export function reportRefusal(error) {
  if (!(error instanceof RuntimeError || error.syscall)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
