/** The coding tools that gpt-oss was trained on, as the tools of a conversation. */
import {
  CODING_NAMESPACES,
  CONTAINER,
  EXEC_FUNCTION,
  PATCH_FUNCTION,
  REPO_BROWSER,
} from "../../../harmony/coding-strings.ts";
import type { CallMistake, ClientTool, HostedTool } from "../conversation.ts";
import { parseCommand } from "./commands.ts";
import { type FileChange, parsePatch } from "./patches.ts";

/** The name of the runtime's own shell, in the configuration and the ledger. */
export const HOSTED_SHELL: string = "shell";

export const HOSTED_CODING_TOOLS: readonly HostedTool[] = CODING_NAMESPACES.flatMap(({ name: namespace, tools }) =>
  tools.map((tool) => ({
    ...tool,
    kind: "builtin",
    namespace,
    server: HOSTED_SHELL,
    usesContainer: true,
    isTrained: true,
  })),
);

/** `container.exec`, run by the client. */
export const CLIENT_EXEC: ClientTool = {
  ...EXEC_FUNCTION,
  kind: "function",
  namespace: CONTAINER.name,
  isTrained: true,
  convertInput(input) {
    const command = parseCommand(input);
    return "mistake" in command ? command : input;
  },
};

/** `repo_browser.apply_patch`, run by the client. `findMistake` refuses a patch that this client cannot apply whole. */
export const clientPatch = (findMistake?: (changes: readonly FileChange[]) => CallMistake | undefined): ClientTool => ({
  ...PATCH_FUNCTION,
  kind: "function",
  namespace: REPO_BROWSER.name,
  isTrained: true,
  convertInput(input) {
    const changes = parsePatch(input);
    return "mistake" in changes ? changes : (findMistake?.(changes) ?? input);
  },
});
