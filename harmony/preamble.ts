/** The bodies of system and developer messages. */
import {
  CHANNELS,
  type DeveloperContent,
  type FunctionTool,
  type Namespace,
  type ResponseFormat,
  type SystemContent,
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

export function renderSystemBody(system: SystemContent, declaresFunctions: boolean): string {
  const facts = [system.identity ?? IDENTITY, SYSTEM_LABELS.cutoff + (system.knowledgeCutoff ?? KNOWLEDGE_CUTOFF)];
  if (system.date !== undefined) facts.push(SYSTEM_LABELS.date + system.date);
  const builtins = [...new Set(system.builtins)].sort().map((name) => BUILTIN_NAMESPACES[name]);
  return [
    facts.join("\n"),
    SYSTEM_LABELS.effort + (system.effort ?? "medium"),
    ...toolSections(builtins),
    validChannels(system.channels ?? CHANNELS) + (declaresFunctions ? `\n${FUNCTIONS_CHANNEL}` : ""),
  ].join("\n\n");
}

export function renderDeveloperBody({
  instructions,
  functions = [],
  namespaces = [],
  responseFormat,
}: DeveloperContent): string {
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
  const lines = text.split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines.map((line) => `// ${line}\n`).join("");
}
