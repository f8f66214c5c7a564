import { type Callee, isPython, serverToolName, toRecipient } from "../../../model/conversation.ts";
import { invalid } from "./fields.ts";

/** A tool named by `tool_choice`: a client's tool, or a server-side tool or one of its functions. */
export type ChosenTool =
  { readonly name: string; readonly namespace?: string | null } | { readonly tool: string; readonly name?: string };

export interface ToolChoice {
  readonly mode: "auto" | "none" | "required";
  /** The tools that the model may choose from. */
  readonly among?: readonly ChosenTool[];
  /** `among` applies to the whole run, and not only to the first, required call. */
  readonly lasts?: boolean;
}

/** Throws if a name matches none of the callees. */
export function pickCallees(among: readonly ChosenTool[], callees: readonly Callee[]): Callee[] {
  const namesakes = new Map<string, Callee[]>();
  for (const callee of callees) {
    if (!namesakes.has(callee.name)) namesakes.set(callee.name, []);
    namesakes.get(callee.name)?.push(callee);
  }
  const served = callees.filter((callee) => callee.kind === "builtin");
  return among.flatMap((named) => {
    const found =
      "tool" in named
        ? served.filter((it) => serverToolName(it) === named.tool && it.name === (named.name ?? it.name))
        : findByName(named.name, named.namespace, namesakes.get(named.name) ?? []);
    if (found.length > 0) return found;
    const name = "tool" in named ? (named.name ?? named.tool) : named.name;
    throw invalid("tool_choice", `${JSON.stringify(name)} is not one of the request's tools that can be served`);
  });
}

function findByName(name: string, namespace: string | null | undefined, namesakes: readonly Callee[]): Callee[] {
  const named = namesakes.filter((callee) => !isPython(callee));
  const exact = named.filter((callee) => toRecipient(callee) === `${namespace ?? "functions"}.${name}`);
  return exact.length === 0 && !namespace && named.length === 1 ? named : exact;
}
