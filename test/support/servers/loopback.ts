import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** A server on a free port, or on `port`. `handle` gets each request with its JSON body, and they are kept in `calls`. */
export async function loopback(handle, port = 0) {
  const calls = [];
  const server = createServer({ noDelay: true }, async (request, response) => {
    const body = await text(request);
    const call = { path: request.url, headers: request.headers, body: body === "" ? undefined : JSON.parse(body) };
    calls.push(call);
    await handle(call, response);
  }).listen(port, "127.0.0.1");
  await once(server, "listening");
  const address = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url: `http://127.0.0.1:${address.port}`, port: address.port, calls, close };
}

export function sendJson(response, body, status = 200, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

export function sendEvent(response, data) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
  response.write(`data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`);
}
