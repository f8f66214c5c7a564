/** The bodies of system and developer messages. */
import {
  CHANNELS,
  type DeveloperContent,
  type FunctionTool,
  type Namespace,
  type ResponseFormat,
  type SystemContent,
} from "./message.ts";
import { typeOf } from "./schema-types.ts";
import {
  BUILTIN_NAMESPACES,
  FUNCTIONS_CHANNEL,
  HEADINGS,
  IDENTITY,
  KNOWLEDGE_CUTOFF,
  LABELS,
  validChannels,
} from "./strings.ts";

export function systemBody(system: SystemContent, declaresFunctions: boolean): string {
  const facts = [system.identity ?? IDENTITY, LABELS.cutoff + (system.knowledgeCutoff ?? KNOWLEDGE_CUTOFF)];
  if (system.date !== undefined) facts.push(LABELS.date + system.date);
  const builtins = [...new Set(system.builtins)].sort().map((name) => BUILTIN_NAMESPACES[name]);
  return [
    facts.join("\n"),
    LABELS.effort + (system.effort ?? "medium"),
    ...toolSections(builtins),
    validChannels(system.channels ?? CHANNELS) + (declaresFunctions ? `\n${FUNCTIONS_CHANNEL}` : ""),
  ].join("\n\n");
}

export function developerBody({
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
  return `${HEADINGS.formats}\n\n## ${name}\n\n${commented(description)}${JSON.stringify(schema)}`;
}

function toolSections(namespaces: readonly Namespace[]): string[] {
  return namespaces.length === 0 ? [] : [HEADINGS.tools, ...namespaces.map(namespaceSection)];
}

function namespaceSection({ name, description, tools }: Namespace): string {
  if (tools.length === 0) return `## ${name}\n\n${description ?? ""}`;
  const declarations = tools.map(declaration).join("");
  return `## ${name}\n\n${commented(description)}namespace ${name} {\n\n${declarations}} // namespace ${name}`;
}

function declaration({ name, description, parameters }: FunctionTool): string {
  const argument = parameters === undefined ? "" : `_: ${typeOf(parameters, "")}`;
  return `${commented(description)}type ${name} = (${argument}) => any;\n\n`;
}

function commented(text: string = ""): string {
  const lines = text.split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines.map((line) => `// ${line}\n`).join("");
}
