import { isInFolder } from "../folder/urls.ts";
import { cleanText, linkText } from "../pages/text.ts";
import { isHttp } from "../web/http.ts";

/** A limit on all of a page's URLs together. A long `<base>` would otherwise multiply a small page's size. */
const MAX_LINK_CHARACTERS: number = 4_000_000;

/** Builds a page's text. Breaks, spaces, bullets and link markers are deferred until text follows them. */
export class Writer {
  readonly #page: URL;
  readonly #parts: string[] = [];
  readonly #ids: Map<string, number> = new Map();
  #linkCharacters: number = 0;
  #link: URL | undefined;
  /** What closes the marker that is open. */
  #markerEnd: string = "";
  #breaks: number = 0;
  #hasSpace: boolean = false;
  #cells: number = 0;
  /** A bullet or a heading's mark, for the next line. */
  prefix: string = "";

  constructor(page: URL) {
    this.#page = page;
  }

  flow(text: string): void {
    const spaced = cleanText(text).replace(/\s+/g, " ");
    const words = spaced.trim();
    if (spaced.startsWith(" ")) this.space();
    if (words !== "") this.#write(words, this.#link);
    if (spaced.endsWith(" ")) this.space();
  }

  verbatim(text: string): void {
    if (text.trim() === "") this.#closeMarker();
    this.#write(cleanText(text), text.trim() === "" ? undefined : this.#link);
  }

  /** Writes text that the converter adds, which is never part of a link. */
  label(text: string): void {
    this.#closeMarker();
    this.#write(text, undefined);
  }

  space(): void {
    this.#hasSpace = true;
  }

  nextCell(): void {
    this.#closeMarker();
    this.#cells += 1;
  }

  endRow(): void {
    this.#cells = 0;
    this.block(1);
  }

  /** Ends the line (1) or the paragraph (2). One that starts a list item stays beside its bullet. */
  block(breaks: number): void {
    this.#closeMarker();
    if (this.prefix === "") this.#breaks = Math.max(this.#breaks, breaks);
  }

  lineBreak(): void {
    this.block(Math.min(this.#breaks + 1, 2));
  }

  /** Only the folder's own documents may link into it. */
  link(url: URL | undefined): void {
    this.#closeMarker();
    this.#link = url && (isHttp(url) || (isInFolder(url) && isInFolder(this.#page))) ? url : undefined;
    if (this.#link?.href.includes("#")) this.#link.hash = "";
  }

  finish(): { text: string; links: string[] } {
    this.#closeMarker();
    return { text: this.#parts.join(""), links: [...this.#ids.keys()] };
  }

  #write(text: string, link: URL | undefined): void {
    const opening = link && this.#markerEnd === "" ? this.#openMarker(link) : "";
    const shown = opening + (this.#markerEnd === "" ? text : linkText(text));
    this.#parts.push(this.#separatorBefore(shown) + this.prefix + shown);
    this.#breaks = 0;
    this.#cells = 0;
    this.#hasSpace = false;
    this.prefix = "";
  }

  #separatorBefore(text: string): string {
    const last = this.#parts.at(-1);
    const cells = "| ".repeat(this.#cells);
    if (last === undefined) return cells;
    if (this.#breaks === 0) return (this.#hasSpace || cells ? " " : "") + cells;
    // The reference browser leaves a space where only tags stood between two words.
    const isJoint = !this.#hasSpace && /\w/.test(last.slice(-1)) && /^\w/.test(text);
    return (isJoint ? " " : "") + "\n".repeat(this.#breaks) + cells;
  }

  #openMarker({ href, host }: URL): string {
    if (!this.#ids.has(href)) {
      this.#linkCharacters += href.length;
      if (this.#linkCharacters > MAX_LINK_CHARACTERS) return "";
      this.#ids.set(href, this.#ids.size);
    }
    this.#markerEnd = host === this.#page.host ? "】" : `†${host}】`;
    return `【${this.#ids.get(href)}†`;
  }

  #closeMarker(): void {
    if (this.#markerEnd !== "") this.#parts.push(this.#markerEnd);
    this.#markerEnd = "";
  }
}
