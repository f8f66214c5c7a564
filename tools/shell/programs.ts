/** The programs that the shell adds to Python's native sandbox. */
import { join } from "node:path";
import { PACKAGE_ROOT } from "../package-root.ts";

/** Last on the sandbox's PATH. */
export const PROGRAMS_FOLDER: string = "/sandbox/bin";
const SCRIPTS_FOLDER: string = "/sandbox/shell";

export const SHELL_MOUNTS: Readonly<Record<string, string>> = {
  [SCRIPTS_FOLDER]: join(PACKAGE_ROOT, "tools/shell/guest"),
};

/** The model runs both of these by name, and Debian has no `python`. */
export const listProgramLinks = (python: string): Record<string, string> => ({
  [`${PROGRAMS_FOLDER}/python`]: python,
  [`${PROGRAMS_FOLDER}/apply_patch`]: `${SCRIPTS_FOLDER}/apply_patch.py`,
});

/** The options keep the container's own files and packages from being imported. */
export const toScriptArgv = (script: string): string[] => [
  `${PROGRAMS_FOLDER}/python`,
  "-IS",
  `${SCRIPTS_FOLDER}/${script}`,
];
