import { isCodingTool } from "./coding-strings.ts";
import {
  CHANNELS,
  type Channel,
  type DeveloperContent,
  type FunctionTool,
  type Message,
  type Namespace,
  type ResponseFormat,
  type SystemContent,
  type TextMessage,
} from "./message.ts";
import { renderType } from "./schema-types.ts";
import {
  BUILTIN_NAMESPACES,
  FUNCTIONS_CHANNEL,
  HEADINGS,
  IDENTITY,
  KNOWLEDGE_CUTOFF,
  SYSTEM_LABELS,
  validChannels,
} from "./strings.ts";
import type { ControlIds, Piece } from "./tokens.ts";

/** The messages, then the opener of the assistant's next one. With `channel`, that message's whole header is given. */
export function renderPieces(messages: readonly Message[], ids: ControlIds, channel?: Channel): Piece[] {
  const forced = channel === undefined ? [] : [ids.channel, channel, ids.message];
  return [...renderMessages(messages, ids), ids.start, "assistant", ...forced];
}

/**
 * Leaves out the reasoning of finished turns. The turn in progress keeps its own, or later tool calls degrade.
 * Calls to the coding tools stay with their results, like those to functions: they are the record of what was changed.
 */
export function dropFinishedAnalysis(messages: readonly Message[]): Message[] {
  const isOn = (message: Message, channel: Channel): boolean => message.kind === "text" && message.channel === channel;
  const isCoding = (message: Message): boolean =>
    message.kind === "text" && (isCodingTool(message.recipient) || isCodingTool(message.author));
  const lastFinal = messages.findLastIndex((message) => isOn(message, "final"));
  return messages.filter((message, index) => index > lastFinal || !isOn(message, "analysis") || isCoding(message));
}

function renderMessages(messages: readonly Message[], ids: ControlIds): Piece[] {
  const declaresFunctions = messages.some((message) => message.kind === "developer" && message.functions?.length);
  return messages.flatMap((message) => {
    if (message.kind === "text") return renderMessage(message, ids);
    const text =
      message.kind === "system" ? renderSystemBody(message, declaresFunctions) : renderDeveloperBody(message);
    return renderMessage({ kind: "text", author: message.kind, text }, ids);
  });
}

/** Each piece is tokenized on its own, so the pieces must split exactly as the reference renderer's do. */
function renderMessage(message: TextMessage, ids: ControlIds): Piece[] {
  const { author, recipient, isChannelFirst, channel, contentType, text } = message;
  const to = recipient !== undefined && recipient !== "all" ? [` to=${recipient}`] : [];
  const on = channel === undefined ? [] : [ids.channel, channel];
  const pieces: Piece[] = [ids.start, author, ...(isChannelFirst ? [...on, ...to] : [...to, ...on])];
  if (contentType?.constrained) pieces.push(" ", ids.constrain, contentType.name);
  else if (contentType !== undefined) pieces.push(` ${contentType.name}`);
  pieces.push(ids.message, text, author === "assistant" && recipient !== undefined ? ids.call : ids.end);
  return pieces;
}

// The bodies of system and developer messages.
function renderSystemBody(system: SystemContent, declaresFunctions: boolean): string {
  const facts = [system.identity ?? IDENTITY, SYSTEM_LABELS.cutoff + (system.knowledgeCutoff ?? KNOWLEDGE_CUTOFF)];
  if (system.date !== undefined) facts.push(SYSTEM_LABELS.date + system.date);
  const builtins = [...new Set(system.builtins)].map((name) => BUILTIN_NAMESPACES[name]);
  const namespaces = [...builtins, ...(system.namespaces ?? [])].sort((a, b) => (a.name < b.name ? -1 : 1));
  return [
    facts.join("\n"),
    SYSTEM_LABELS.effort + (system.effort ?? "medium"),
    ...toolSections(namespaces),
    validChannels(system.channels ?? CHANNELS) + (declaresFunctions ? `\n${FUNCTIONS_CHANNEL}` : ""),
  ].join("\n\n");
}

export function renderDeveloperBody(developer: DeveloperContent): string {
  const { instructions, functions = [], namespaces = [], responseFormat } = developer;
  return [
    ...(instructions === undefined ? [] : [HEADINGS.instructions, instructions]),
    ...toolSections(functions.length === 0 ? namespaces : [{ name: "functions", tools: functions }, ...namespaces]),
    ...(responseFormat === undefined ? [] : [responseFormatSection(responseFormat)]),
  ].join("\n\n");
}

function responseFormatSection({ name, description, schema }: ResponseFormat): string {
  return `${HEADINGS.formats}\n\n## ${name}\n\n${toComment(description)}${JSON.stringify(schema)}`;
}

function toolSections(namespaces: readonly Namespace[]): string[] {
  return namespaces.length === 0 ? [] : [HEADINGS.tools, ...namespaces.map(namespaceSection)];
}

function namespaceSection({ name, description, tools }: Namespace): string {
  if (tools.length === 0) return `## ${name}\n\n${description ?? ""}`;
  const declarations = tools.map(declareFunction).join("");
  return `## ${name}\n\n${toComment(description)}namespace ${name} {\n\n${declarations}} // namespace ${name}`;
}

function declareFunction({ name, description, parameters }: FunctionTool): string {
  const argument = parameters === undefined ? "" : `_: ${renderType(parameters, "")}`;
  return `${toComment(description)}type ${name} = (${argument}) => any;\n\n`;
}

function toComment(text: string = ""): string {
  const lines = text.replaceAll("\r\n", "\n").split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines.length === 0 ? "" : `// ${lines.join("\n// ")}\n`;
}
