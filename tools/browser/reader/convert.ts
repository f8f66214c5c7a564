import { MIMEType } from "node:util";
import { TextDecoder } from "@exodus/bytes/encoding.js";
import sniffEncoding from "html-encoding-sniffer";
import { orUndefined } from "../../or-undefined.ts";
import { isInFolder } from "../folder/urls.ts";
import { layOut } from "../pages/layout.ts";
import { type Document, defaultTitle } from "../pages/page.ts";
import { TITLE_CHARACTERS } from "../pages/results.ts";
import { cleanText, oneLine, readableUrl } from "../pages/text.ts";
import { urlHeader } from "../strings.ts";
import { type Converted, fromHtml } from "./html.ts";

export interface RawDocument {
  readonly url: string;
  readonly contentType: string | undefined;
  readonly bytes: Uint8Array;
}

type Format = "html" | "markdown" | "pdf" | "text";

const UNREADABLE: string = "Only HTML, PDF and text can be read";

function detectFormat(type: string, bytes: Uint8Array): Format {
  const start = Buffer.from(bytes.subarray(0, 512)).toString();
  if (type === "application/pdf" || start.startsWith("%PDF-")) return "pdf";
  if (type === "text/html" || type === "application/xhtml+xml") return "html";
  if (type === "text/markdown") return "markdown";
  if (/^text\/|[/+](json|xml|yaml|javascript)$/.test(type)) return "text";
  if (type !== "" && !type.endsWith("/octet-stream")) throw new Error(`${UNREADABLE}, and this is ${type}.`);
  return /^\s*<(!doctype html|html)/i.test(start) ? "html" : "text";
}

/** Invalid bytes are tolerated in a web page, as in a browser. In a folder's file they are an error to fix. */
function decode({ url, bytes }: RawDocument, format: Format, charset: string | undefined): string {
  const options = { xml: format !== "html", transportLayerEncodingLabel: charset, defaultEncoding: "UTF-8" };
  const encoding = sniffEncoding(bytes, options);
  try {
    return new TextDecoder(encoding, { fatal: isInFolder(new URL(url)) }).decode(bytes);
  } catch {
    throw new Error(`${UNREADABLE}, and this is not valid ${encoding}. If it is text, save it as UTF-8.`);
  }
}

async function fromMarkdown(markdown: string, url: string): Promise<Converted> {
  const { Marked } = await import("marked");
  // Tags stay text, or `List<String>` would lose its second word.
  const tokenizer = { html: () => undefined, tag: () => undefined };
  return fromHtml(await new Marked({ tokenizer }).parse(cleanText(markdown)), url);
}

async function extract(content: RawDocument): Promise<Converted> {
  const mime = orUndefined(() => new MIMEType(content.contentType ?? ""));
  const format = detectFormat(mime?.essence ?? "", content.bytes);
  if (format === "pdf") return (await import("./pdf.ts")).fromPdf(content.bytes);
  const text = decode(content, format, mime?.params.get("charset") ?? undefined);
  if (format === "html" && !isInFolder(new URL(content.url))) return fromHtml(text, content.url);
  if (text.includes("\0")) throw new Error(`${UNREADABLE}, and this has zero bytes. If it is text, save it as UTF-8.`);
  if (format === "text") return { title: "", text: cleanText(text), links: [] };
  return format === "html" ? fromHtml(text, content.url) : fromMarkdown(text, content.url);
}

export function toDocument(url: string, { title, text, links }: Converted): Document {
  const body = text.replace(/^\n+/, "").trimEnd() || "[The page has no text.]";
  const name = oneLine(title, TITLE_CHARACTERS) || readableUrl(defaultTitle(url));
  return { url, title: name, links, ...layOut(`${urlHeader(url)}\n${body}`) };
}

export const convert = async (content: RawDocument): Promise<Document> =>
  toDocument(content.url, await extract(content));
