/** A conversation, in terms that belong to no API and no prompt format. */
import type { BuiltinTool, Channel, FunctionTool, ReasoningEffort, ResponseFormat } from "../../harmony/message.ts";
import { BUILTIN_NAMESPACES } from "../../harmony/strings.ts";
import type { BodyRule } from "../grammar/plan.ts";

/** What is wrong with a call, in words for the model. */
export interface CallMistake {
  readonly mistake: string;
}

/** A tool that the client runs. A function takes JSON, and a custom tool text. */
export interface ClientCallee {
  readonly kind: "function" | "custom";
  readonly name: string;
  readonly namespace?: string;
  /** Checks what the model wrote, and gives it in the form that the client takes. Such a call is not streamed. */
  convertInput?(input: string): string | CallMistake;
}

/** A tool that the runtime runs. Python has no namespace, and takes text. The others take JSON. */
export interface ServerCallee {
  readonly kind: "builtin";
  readonly name: string;
  readonly namespace?: string;
  /** The operator's name for its MCP server. A request may choose the namespace, so no price can go by that. */
  readonly server?: string;
  /** Its state lasts as long as the request's container. */
  readonly usesContainer?: boolean;
}

export type Callee = ServerCallee | ClientCallee;

interface DeclaredTool extends FunctionTool {
  /** One of the coding tools that gpt-oss was trained on. Harmony declares it in the system message. */
  readonly isTrained?: boolean;
}

/** A server tool other than python and the browser. It is declared in the prompt like a client's tool. */
export interface HostedTool extends ServerCallee, DeclaredTool {
  readonly namespace: string;
  /** The run ends at a call to it, and the client says whether it may be made. */
  readonly needsApproval?: boolean;
}

export interface ClientTool extends ClientCallee, DeclaredTool {
  /** The schema or grammar that constrains its input. */
  readonly rule?: BodyRule;
}

export type Turn =
  | { readonly kind: "user" | "developer"; readonly text: string }
  | { readonly kind: "assistant"; readonly channel: Channel; readonly text: string }
  | { readonly kind: "call" | "result"; readonly callee: Callee; readonly text: string };

export interface Toolbox {
  readonly builtins: readonly BuiltinTool[];
  readonly hosted?: readonly HostedTool[];
  readonly functions: readonly ClientTool[];
  /** The description of each namespace that has one. */
  readonly namespaces?: ReadonlyMap<string, string>;
  /** The first round must end in a call to one of these recipients. */
  readonly forced?: readonly string[];
  /** The model is shown every tool, but may call only these recipients. */
  readonly allowed?: readonly string[];
}

export interface Conversation extends Toolbox {
  readonly instructions?: string;
  readonly turns: readonly Turn[];
  readonly effort: ReasoningEffort;
  /** YYYY-MM-DD. */
  readonly date: string;
  readonly responseFormat?: ResponseFormat & {
    readonly rule: BodyRule;
    /** The client's `strict` flag. Engines that take token ids enforce the schema either way. */
    readonly isStrict?: boolean;
  };
  /** The first words of the answer, for the model to go on from. */
  readonly answerStart?: string;
  /** Set once it has been truncated. */
  readonly cuts?: Cuts;
}

/** How many turns of each kind truncation has left out, in whole or in part. A call counts as a message. */
export interface Cuts {
  readonly toolResults: number;
  readonly reasoning: number;
  readonly messages: number;
}

/** For a prompt that is no conversation, and as the base of the ones that probe a chat template. */
export const NO_CONVERSATION: Conversation = {
  turns: [],
  effort: "medium",
  date: "2025-01-01",
  builtins: [],
  functions: [],
};

/** What the runtime adds to the prompt between two rounds. */
export interface FollowUp {
  /** The reply to the call that the round ended in: the tool's result, or what was wrong with the call. */
  readonly reply?: { readonly author: string; readonly channel: Channel; readonly text: string };
  /** If the round made several calls: the replies to all but the last, in order. */
  readonly earlierReplies?: readonly string[];
  /** What the runtime itself has to tell the model. */
  readonly note?: string;
  /** The model may go on as it likes, or must now answer, or must now make the call that the request demands. */
  readonly next: "anything" | "answer" | "call";
}

/** The message that asks for an answer, in formats where the runtime cannot open the answer itself. */
export const ANSWER_NOW: string = "Now give your answer.";

/** A note is appended to the reply's text, since most formats allow no message between a result and the model. */
export const followUpText = ({ reply, note }: FollowUp): string =>
  [reply?.text, note].filter((text) => text !== undefined).join("\n\n");

export const PYTHON: ServerCallee = { kind: "builtin", name: "python", usesContainer: true };
const BROWSER: readonly HostedTool[] = BUILTIN_NAMESPACES.browser.tools.map((tool) => ({
  ...tool,
  kind: "builtin",
  namespace: "browser",
}));

export const listCallees = ({ builtins, hosted = [], functions }: Toolbox): Callee[] => [
  ...builtins.flatMap((name): readonly Callee[] => (name === "python" ? [PYTHON] : BROWSER)),
  ...hosted,
  ...functions,
];

/** The name of the runtime's tool that handles the call. */
export const serverToolName = ({ namespace, name }: ServerCallee): string => namespace ?? name;

export const isPython = (callee: Callee): boolean => callee.kind === "builtin" && callee.namespace === undefined;
export const isBrowser = (callee: Callee): boolean => callee.kind === "builtin" && callee.namespace === "browser";
export const takesJson = (callee: Callee): boolean => callee.kind !== "custom" && !isPython(callee);
export const needsApproval = (callee: Callee): boolean => "needsApproval" in callee && callee.needsApproval === true;

/** Where Harmony addresses a call. */
export const toRecipient = (callee: Callee): string =>
  isPython(callee) ? callee.name : `${callee.namespace ?? "functions"}.${callee.name}`;

/** What the ledger and the price book call the tool. */
export const billedName = (callee: Callee): string =>
  callee.kind === "builtin" && callee.server !== undefined ? `${callee.server}.${callee.name}` : toRecipient(callee);

/** What a format without namespaces calls the tool. */
export const flatName = (callee: Callee): string => toRecipient(callee).replace(/^functions\./, "");

/** Suffixes that the model sometimes joins to a tool's name: the content type, the channel, or both. */
const JOINED_SUFFIXES: readonly RegExp[] = [/(?:json|code)$/, /(?:analysis|commentary)(?:json|code)?$/];

/** Takes a name with or without its namespace, but never guesses among different tools. */
export function findCallee(recipient: string, toolbox: Toolbox): Callee | undefined {
  const callees = listCallees(toolbox);
  const findFits = (name: string): Callee[] =>
    nameMatchers(name)
      .map((reading) => callees.filter(reading))
      .find((found) => found.length > 0) ?? [];
  const whole = findFits(recipient);
  const fits = new Set(whole.length > 0 ? whole : JOINED_SUFFIXES.flatMap((it) => findFits(recipient.replace(it, ""))));
  return fits.size === 1 ? [...fits][0] : undefined;
}

/** From the most exact to the least. */
function nameMatchers(recipient: string): ((callee: Callee) => boolean)[] {
  const name = recipient.replace(/^functions[./]/, "").replace("/", ".");
  return [
    (callee) => toRecipient(callee) === recipient,
    (callee) => flatName(callee) === name,
    (callee) => callee.name === name,
  ];
}
