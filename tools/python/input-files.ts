import type { SandboxSession } from "../sandbox/session.ts";
import type { Call, ToolFile, ToolResult, ToolSession } from "../tool.ts";

/** Uploads each of a request's files only once, so that later calls see the changes that the model's code made. */
export function withInputFiles(notebook: Pick<SandboxSession, "call" | "rest" | "close">): ToolSession {
  const identityByName = new Map<string, string>();
  return {
    async call({ input, files = [] }: Call, signal: AbortSignal): Promise<ToolResult> {
      const newFiles: ToolFile[] = [];
      for (const { name, identity, read } of files) {
        if (identityByName.get(name) === identity) continue;
        identityByName.set(name, identity);
        const bytes = await read();
        if (bytes !== undefined) newFiles.push({ name, bytes });
      }
      return notebook.call({ input, files: newFiles }, signal);
    },
    rest: () => notebook.rest(),
    close: () => notebook.close(),
  };
}
