import { type Style, styled } from "../output.ts";

type SyntaxNode =
  | { readonly type: "text"; readonly value: string }
  | { readonly type: "element"; readonly properties: { className: string[] }; readonly children: SyntaxNode[] };

interface Lowlight {
  registered(language: string): boolean;
  highlight(language: string, code: string): { readonly children: SyntaxNode[] };
}

// Imported without its types, which would bring the browser's globals into the whole program.
const { common, createLowlight } = await import("lowlight" as string);
const LOWLIGHT: Lowlight = createLowlight(common);
/** A line is coloured in the light of those before it, such as the start of a long string, as far back as this. */
const CONTEXT_LINES: number = 50;

const STYLES: Readonly<Record<string, Style>> = {
  "hljs-keyword": "magenta",
  "hljs-string": "green",
  "hljs-addition": "green",
  "hljs-deletion": "red",
  "hljs-number": "yellow",
  "hljs-literal": "yellow",
  "hljs-comment": "dim",
  "hljs-title": "blue",
  "hljs-built_in": "cyan",
  "hljs-type": "cyan",
  "hljs-attr": "cyan",
};

function render(node: SyntaxNode, inherited: Style | undefined): string {
  if (node.type === "text") return node.value.replace(/.+/g, (line) => (inherited ? styled(inherited, line) : line));
  const [name] = node.properties.className;
  return node.children.map((child) => render(child, STYLES[name ?? ""] ?? inherited)).join("");
}

/** Colours the last of a code block's lines so far. */
export function highlightLastLine(language: string, lines: readonly string[]): string {
  if (!LOWLIGHT.registered(language)) return lines.at(-1) ?? "";
  const { children } = LOWLIGHT.highlight(language, lines.slice(-CONTEXT_LINES).join("\n"));
  const coloured = children.map((child) => render(child, undefined)).join("");
  return coloured.slice(coloured.lastIndexOf("\n") + 1);
}
