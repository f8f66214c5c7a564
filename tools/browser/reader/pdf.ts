import { createRequire } from "node:module";
import { dirname } from "node:path";
import { cleanText } from "../pages/text.ts";
import type { Converted } from "./html.ts";

const PDFJS: string = dirname(createRequire(import.meta.url).resolve("pdfjs-dist/package.json"));

// pdf.js creates a DOMMatrix on load, which needs its optional canvas package. Only drawing would use it.
(globalThis as { DOMMatrix?: unknown }).DOMMatrix ??= class {};
const { getDocument } = await import("pdfjs-dist/legacy/build/pdf.mjs");

export async function fromPdf(bytes: Uint8Array): Promise<Converted> {
  const loading = getDocument({
    data: new Uint8Array(bytes),
    isEvalSupported: false,
    // Chinese, Japanese and Korean text often has no meaning without these.
    cMapUrl: `${PDFJS}/cmaps/`,
    standardFontDataUrl: `${PDFJS}/standard_fonts/`,
    verbosity: 0,
  });
  try {
    const pdf = await loading.promise.catch((error: Error) => {
      throw new Error(error.name === "PasswordException" ? "The PDF needs a password." : "The PDF is damaged.");
    });
    const pages: string[] = [];
    for (let number = 1; number <= pdf.numPages; number += 1) {
      const page = await pdf.getPage(number);
      const { items } = await page.getTextContent();
      const text = items.map((item) => ("str" in item ? item.str + (item.hasEOL ? "\n" : "") : "")).join("");
      if (text.trim() !== "") pages.push(`[Page ${number}]\n${cleanText(text)}`);
      page.cleanup();
    }
    if (pages.length === 0) throw new Error("The PDF has no text. If it is a scan, it needs OCR first.");
    const { Title } = (await pdf.getMetadata()).info as { Title?: unknown };
    return { title: typeof Title === "string" ? Title : "", text: pages.join("\n\n"), links: [] };
  } finally {
    await loading.destroy();
  }
}
