import { type Handler, Parser } from "htmlparser2";
import { oneLine } from "../pages/text.ts";
import { Writer } from "./writer.ts";

export interface Converted {
  /** Empty if the document states none. */
  readonly title: string;
  /** Clean, with link markers, and not yet wrapped. */
  readonly text: string;
  readonly links: readonly string[];
}

type Attributes = Readonly<Record<string, string | undefined>>;

const tags = (names: string): ReadonlySet<string> => new Set(names.split(" "));
const HIDDEN = tags("script style template svg math iframe datalist title");
const PARAGRAPHS = tags(
  "p div pre blockquote table dl hr figure form fieldset details address article section nav aside header footer main",
);
const LINES = tags("dt dd caption figcaption summary legend center");
const LISTS = tags("ul ol menu");
const SPACED = tags("button option label input textarea");
const HEADING: RegExp = /^h[1-6]$/;
const MAX_INDENT: number = 8;

/** A streaming converter. It builds no tree, so deep nesting needs no stack and a large page little memory. */
class HtmlReader implements Partial<Handler> {
  readonly #writer: Writer;
  readonly #url: string;
  /** For each open list, its next number, or undefined if it has bullets. */
  readonly #lists: (number | undefined)[] = [];
  readonly #titles: { title?: string; h1?: string } = {};
  #titling: "title" | "h1" | undefined;
  #base: string | undefined;
  #hiddenDepth: number = 0;
  #preDepth: number = 0;
  #images: number = 0;
  #isRowStarted: boolean = false;
  /** The text of a `sup` or `sub`, held until it is known to be simple. */
  #script: string | undefined;

  constructor(url: string) {
    this.#url = url;
    this.#writer = new Writer(new URL(url));
  }

  onopentag(name: string, attributes: Attributes): void {
    if ((name === "title" || name === "h1") && this.#hiddenDepth === 0 && this.#titles[name] === undefined) {
      this.#titling = name;
      this.#titles[name] = "";
    }
    if (this.#hiddenDepth > 0 || HIDDEN.has(name)) this.#hiddenDepth += 1;
    else {
      this.#endScript();
      this.#edge(name);
      this.#start(name, attributes);
    }
  }

  ontext(text: string): void {
    if (this.#titling && (this.#titling === "title" || this.#hiddenDepth === 0)) this.#titles[this.#titling] += text;
    if (this.#hiddenDepth > 0) return;
    if (this.#script !== undefined) this.#script += text;
    else if (this.#preDepth > 0) this.#writer.verbatim(text);
    else this.#writer.flow(text);
  }

  onclosetag(name: string): void {
    if (name === this.#titling) this.#titling = undefined;
    if (this.#hiddenDepth > 0) {
      this.#hiddenDepth -= 1;
      return;
    }
    this.#endScript(name === "sup" ? "^" : "_");
    if (name === "a") this.#writer.link(undefined);
    else if (name === "pre") this.#preDepth -= 1;
    else if (LISTS.has(name)) this.#lists.pop();
    else if (name === "li" || name === "blockquote" || HEADING.test(name)) this.#writer.prefix = "";
    this.#edge(name);
  }

  finish(): Converted {
    return { title: this.#titles.title?.trim() || (this.#titles.h1 ?? ""), ...this.#writer.finish() };
  }

  /** Writes the break or mark that both the opening and the closing tag cause. */
  #edge(name: string): void {
    if (PARAGRAPHS.has(name) || HEADING.test(name)) this.#writer.block(2);
    else if (LISTS.has(name)) this.#writer.block(this.#lists.length > 0 ? 1 : 2);
    else if (name === "li" || LINES.has(name)) this.#writer.block(1);
    else if (SPACED.has(name)) this.#writer.space();
    else if (name === "del" || name === "s") this.#writer.label("~~");
    else if (name === "tr") {
      this.#writer.endRow();
      this.#isRowStarted = false;
    }
  }

  #start(name: string, { href, alt, title, start }: Attributes): void {
    const writer = this.#writer;
    if (name === "a") writer.link(href === undefined || href.trim().startsWith("#") ? undefined : this.#resolve(href));
    else if (name === "base" && href !== undefined) this.#base ??= this.#resolve(href)?.href;
    else if (name === "br") writer.lineBreak();
    else if (name === "pre") this.#preDepth += 1;
    else if (name === "sup" || name === "sub") this.#script = "";
    else if (name === "blockquote") writer.prefix ||= "> ";
    else if (HEADING.test(name)) writer.prefix += `${"#".repeat(Number(name[1]))} `;
    else if (LISTS.has(name)) this.#lists.push(name === "ol" ? Number(/^\d{1,9}$/.exec(start ?? "") ?? 1) : undefined);
    else if (name === "li") writer.prefix = this.#bullet();
    else if (name === "img") writer.label(this.#image(oneLine(alt ?? title ?? "")));
    else if (name === "td" || name === "th") {
      if (this.#isRowStarted) writer.nextCell();
      this.#isRowStarted = true;
    }
  }

  #resolve(href: string): URL | undefined {
    return URL.parse(href, this.#base ?? this.#url) ?? undefined;
  }

  #bullet(): string {
    const depth = this.#lists.length;
    const number = this.#lists.at(-1);
    if (number !== undefined) this.#lists[depth - 1] = number + 1;
    return `${"  ".repeat(Math.min(depth, MAX_INDENT))}${number === undefined ? "*" : `${number}.`} `;
  }

  #image(name: string): string {
    this.#images += 1;
    return `[Image ${this.#images - 1}${name && `: ${name}`}]`;
  }

  #endScript(mark?: string): void {
    const text = this.#script;
    this.#script = undefined;
    if (text !== undefined) this.#writer.flow(mark && /^[\p{L}\p{N}_+−.-]+$/u.test(text) ? `${mark}{${text}}` : text);
  }
}

export function fromHtml(html: string, url: string): Converted {
  const reader = new HtmlReader(url);
  // In XHTML, `<title/>` and `<script/>` are whole elements, and must not swallow the page.
  new Parser(reader, { recognizeSelfClosing: true }).end(html);
  return reader.finish();
}
