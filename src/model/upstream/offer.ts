/** A conversation in the terms of Chat Completions, where every tool is a function that takes JSON. */
import { isJsonObject } from "../../../harmony/message.ts";
import { BUILTIN_NAMESPACES } from "../../../harmony/strings.ts";
import { parseJson } from "../../parse-json.ts";
import { schemaInstruction, textProperty, toFunctionTool } from "../as-functions.ts";
import {
  type Callee,
  type ClientTool,
  type Conversation,
  findCallee,
  flatName,
  isBrowser,
  listCallees,
  serverToolName,
  type Turn,
  toRecipient,
} from "../conversation.ts";

const MAX_NAME_LENGTH: number = 64;

/** OpenAI's rule for a function's name, which others copy. */
const sanitize = (name: string): string => name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_LENGTH) || "_";

/** An upstream can be kept from calling a tool only by not being told of it. */
export function restrictTools(conversation: Conversation, recipients: readonly string[] | undefined): Conversation {
  if (recipients === undefined) return conversation;
  const kept = listCallees(conversation).filter((callee) => recipients.includes(toRecipient(callee)));
  return {
    ...conversation,
    builtins: conversation.builtins.filter((name) =>
      kept.some((it) => it.kind === "builtin" && serverToolName(it) === name),
    ),
    hosted: conversation.hosted?.filter((tool) => kept.includes(tool)),
    functions: conversation.functions.filter((tool) => kept.includes(tool)),
  };
}

/** Unique function names, by recipient. In a clash, the client's own function keeps its name. */
function assignNames(callees: readonly Callee[]): Map<string, string> {
  const isClients = (callee: Callee): number => Number(callee.kind !== "builtin" && callee.namespace === undefined);
  const [names, taken] = [new Map<string, string>(), new Set<string>()];
  for (const callee of callees.toSorted((a, b) => isClients(b) - isClients(a))) {
    const wanted = sanitize(flatName(callee));
    let name = wanted;
    for (let nth = 2; taken.has(name); nth += 1) name = `${wanted.slice(0, MAX_NAME_LENGTH - 6)}_${nth}`;
    taken.add(name);
    names.set(toRecipient(callee), name);
  }
  return names;
}

/** Servers parse the arguments of earlier calls, and refuse the whole request if one is no JSON object. */
function toJsonArguments(callee: Callee, text: string): string {
  const property = textProperty(callee) ?? (isJsonObject(parseJson(text)) ? undefined : "invalid_arguments");
  return property === undefined ? text : text === "" ? "{}" : JSON.stringify({ [property]: text });
}

export class ChatMapping {
  /** The conversation that is sent, and that we count. Its only tools are plain functions. */
  readonly sent: Conversation;
  readonly #given: Conversation;
  readonly #names: ReadonlyMap<string, string>;

  constructor(conversation: Conversation) {
    const { instructions, responseFormat, effort, date, forced, allowed } = conversation;
    this.#given = restrictTools(conversation, allowed);
    this.#names = assignNames(listCallees(conversation));
    // A server enforces the schema, but may not show it to the model.
    const told = [instructions, responseFormat && schemaInstruction(responseFormat)].filter(Boolean).join("\n\n");
    const functions = this.#functions(restrictTools(this.#given, forced));
    this.sent = { instructions: told || undefined, effort, date, builtins: [], functions, turns: this.#turns() };
  }

  /** Undefined for a name that stands for none of the tools. */
  calleeOf(name: string): Callee | undefined {
    const meant = listCallees(this.#given).find(
      (callee) => this.#wireName(callee) === name.replace(/^functions\./, ""),
    );
    return meant ?? findCallee(name, this.#given);
  }

  /** The name under which the tool at this Harmony recipient is offered. */
  declaredName(recipient: string): string {
    return this.#names.get(recipient) ?? recipient.replace(/^functions\./, "");
  }

  #wireName(callee: Callee): string {
    return this.#names.get(toRecipient(callee)) ?? sanitize(flatName(callee));
  }

  /** A namespace's description, which for the browser says how to cite, goes with its first function. */
  #functions(toolbox: Conversation): ClientTool[] {
    return listCallees(toolbox).map((callee, index, all) => {
      const { description, parameters = { type: "object", properties: {} } } = toFunctionTool(callee);
      const { namespace = "" } = callee;
      const about = isBrowser(callee) ? BUILTIN_NAMESPACES.browser.description : toolbox.namespaces?.get(namespace);
      const told = [all[index - 1]?.namespace !== namespace && about, description].filter(Boolean).join("\n\n");
      const { rule } = callee as ClientTool;
      return { kind: "function", name: this.#wireName(callee), description: told, parameters, rule };
    });
  }

  /** Only the reasoning since the last question is passed back, which a model needs to go on after a call. */
  #turns(): Turn[] {
    const { turns } = this.#given;
    const question = turns.findLastIndex(({ kind }) => kind === "user");
    return turns.flatMap((turn, index): Turn[] => {
      if (turn.kind === "assistant") {
        if (turn.channel === "analysis") return index > question ? [turn] : [];
        // An upstream gives no channel for its text. Text that a call follows is commentary, not a final answer.
        return [turns[index + 1]?.kind === "call" ? { ...turn, channel: "commentary" } : turn];
      }
      if (!("callee" in turn)) return [turn];
      const text = turn.kind === "call" ? toJsonArguments(turn.callee, turn.text) : turn.text;
      return [{ kind: turn.kind, callee: { kind: "function", name: this.#wireName(turn.callee) }, text }];
    });
  }
}
