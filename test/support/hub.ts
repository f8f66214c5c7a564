import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export const filesIn = (folder, prefix = "") =>
  Object.fromEntries(readdirSync(folder).map((name) => [prefix + name, readFileSync(join(folder, name))]));

const hash = (algorithm, ...parts) =>
  parts.reduce((sum, part) => sum.update(part), createHash(algorithm)).digest("hex");

/**
 * A model hub on loopback. Files above 100 kB are listed as large ones, and redirect as the real hub's do.
 * `hub.fault(path, bytes, reply)` may answer in its own way, and returns true if it did. `hub.sizes` and `hub.hashes` override the listing.
 */
export async function startHub(repository, files) {
  const hub = { requests: [], sizes: {}, hashes: {}, fault: () => false, honoursRanges: true };
  const entryOf = ([path, bytes]) => {
    const size = hub.sizes[path] ?? bytes.length;
    const lfs = size > 100_000 ? { oid: hub.hashes[path] ?? hash("sha256", bytes), size, pointerSize: 134 } : undefined;
    return { type: "file", path, size, lfs, oid: hash("sha1", `blob ${size}\0`, lfs ? "pointer" : bytes) };
  };
  const server = createServer((request, reply) => {
    const url = decodeURIComponent(request.url.split("?")[0]);
    if (url === `/api/models/${repository}/tree/main`)
      return reply.end(JSON.stringify(Object.entries(files).map(entryOf)));
    const path = url.replace(`/${repository}/resolve/main/`, "").replace("/cdn/", "");
    if (!files[path]) return reply.writeHead(404).end("not found");
    if (files[path].length > 100_000 && !url.startsWith("/cdn/"))
      return reply.writeHead(302, { location: `/cdn/${path}` }).end();
    const offset = hub.honoursRanges ? Number(request.headers.range?.match(/\d+/)[0] ?? 0) : 0;
    hub.requests.push({ path, offset, authorization: request.headers.authorization });
    const bytes = files[path].subarray(offset);
    reply.statusCode = offset > 0 ? 206 : 200;
    if (!hub.fault(path, bytes, reply)) reply.end(bytes);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  hub.stop = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(hub.stop);
  return Object.assign(hub, { url: `http://127.0.0.1:${server.address().port}` });
}
