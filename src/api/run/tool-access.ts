/** Which keys may use the tools that reach the operator's own data and credentials. */
import { RuntimeError } from "../../errors.ts";
import { EVERY_KEY } from "../../store/keys.ts";
import type { KeyScope } from "./scope.ts";

export type ToolCaller = Pick<KeyScope, "services" | "key">;

/** `name` is an MCP server's, or `browser` for its folder. A server without keys has only its operator's programs. */
export function mayUse({ services, key }: ToolCaller, name: string): boolean {
  const allowed = services.toolKeys.get(name);
  return key === null || allowed === undefined || allowed.includes(EVERY_KEY) || allowed.includes(key);
}

export function notAllowed({ key }: ToolCaller, name: string, param: string): RuntimeError {
  const [what, setting] =
    name === "browser"
      ? ["the browser's folder", "browser.keys"]
      : [`the MCP server "${name}"`, `mcpServers.${name}.keys`];
  return new RuntimeError({
    code: "forbidden",
    param,
    problem: `The key "${key}" may not use ${what}.`,
    remedy: `The operator can allow it, by adding that name or "all" to the setting ${setting}.`,
  });
}
