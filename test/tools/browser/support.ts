import { once } from "node:events";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { BrowserTool } from "../../../tools/browser/browser-tool.ts";
import { temporaryFolder } from "../../support/files.ts";
import { SETTINGS } from "./settings.ts";

export const countWords = async (text) => text.split(/\s+/).filter(Boolean).length;

export function toolWith(settings = {}) {
  const tool = new BrowserTool(
    { ...SETTINGS, indexPath: join(temporaryFolder(), "index.sqlite"), ...settings },
    countWords,
  );
  onTestFinished(() => tool.close());
  return tool;
}

export function driving(session) {
  const call = (name, input, signal = new AbortController().signal) =>
    session.call({ name, input: typeof input === "string" ? input : JSON.stringify(input) }, signal);
  return {
    session,
    call,
    search: (query) => call("search", { query }),
    open: (id, more) => call("open", { id, ...more }),
    find: (pattern, cursor) => call("find", { pattern, cursor }),
  };
}

export const browserWith = (settings, options) => driving(toolWith(settings).open(options));

/** A display's lines, without their numbers and the two that every page starts with. */
export const bodyOf = ({ output }) => [...output.matchAll(/^L\d+: (.*)$/gm)].map(([, line]) => line).slice(2);

export function copyOfFixtures() {
  const folder = join(temporaryFolder(), "documents");
  cpSync(join(import.meta.dirname, "fixtures"), folder, { recursive: true });
  return folder;
}

export async function serve(answer, host = "127.0.0.1") {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const { pathname: path, searchParams } = new URL(request.url, "http://server");
    const body = await text(request);
    requests.push({
      method,
      path,
      headers,
      parameters: Object.fromEntries(searchParams),
      json: body && JSON.parse(body),
    });
    answer(response, requests.at(-1));
  }).listen(0, host);
  let connections = 0;
  server.on("connection", () => connections++);
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  return { server, port, url: `http://${host}:${port}`, requests, connections: () => connections };
}

export const reply = (response, type, body, headers = {}) =>
  response.writeHead(200, { "content-type": type, ...headers }).end(body);

/** A page for each content stream. Readers rebuild the table of offsets that it lacks. */
export function pdfOf(streams, { title = "", filter = "" } = {}) {
  const font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>";
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Count ${streams.length} /Kids [${streams.map((_, at) => `${4 + 2 * at} 0 R`).join(" ")}] >>`,
    `<< /Title (${title}) >>`,
    ...streams.flatMap((stream, at) => [
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources ${font} /Contents ${5 + 2 * at} 0 R >>`,
      `<< /Length ${stream.length} ${filter} >>\nstream\n${stream}\nendstream`,
    ]),
  ];
  const body = objects.map((object, at) => `${at + 1} 0 obj\n${object}\nendobj\n`).join("");
  return Buffer.from(`%PDF-1.4\n${body}trailer\n<< /Root 1 0 R /Info 3 0 R >>\n%%EOF\n`, "latin1");
}

export const pdfText = (...lines) =>
  `BT /F 12 Tf 14 TL 50 750 Td ${lines.map((line) => `(${line}) Tj T*`).join(" ")} ET`;
