import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { onTestFinished } from "vitest";

/**
 * A proxy on loopback. It passes plain requests on to loopback, and answers each request for a tunnel with 407.
 * `proxy.seen` lists both kinds.
 */
export async function startProxy() {
  const seen = [];
  const note = ({ method, url, headers }) => seen.push({ method, url, login: headers["proxy-authorization"] });
  const server = createServer((request, reply) => {
    note(request);
    const { port, pathname, search } = new URL(request.url);
    const target = { host: "127.0.0.1", port, path: pathname + search, headers: request.headers, agent: false };
    forward(target, (response) => response.pipe(reply.writeHead(response.statusCode, response.headers))).end();
  });
  server.on("connect", (request, socket) => {
    note(request);
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { address: `127.0.0.1:${server.address().port}`, seen };
}
