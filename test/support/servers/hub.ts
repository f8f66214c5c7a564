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

const LARGE_BYTES = 100_000;

/** The hash by which the hub names a file's content, and its client the blob. */
export const listedHash = (bytes) =>
  bytes.length > LARGE_BYTES ? hash("sha256", bytes) : hash("sha1", `blob ${bytes.length}\0`, bytes);

/**
 * A model hub on loopback. Files above 100 kB are listed as large ones, and redirect as the real hub's do.
 * `hub.fault(path, bytes, reply)` may answer in its own way, and returns true if it did. `hub.sizes` and `hub.hashes` override the listing.
 * With `hub.gateToken` the repository is gated, and only that token has access. `hub.expiredToken` is refused everywhere.
 */
export async function startHub(repository, files) {
  const hub = { requests: [], listings: 0, cdnUrl: "", sizes: {}, hashes: {}, fault: () => false, honoursRanges: true };
  const entryOf = ([path, bytes], isBarred) => {
    const size = hub.sizes[path] ?? bytes.length;
    const oid = isBarred ? "*".repeat(64) : (hub.hashes[path] ?? hash("sha256", bytes));
    const lfs = size > LARGE_BYTES ? { oid, size, pointerSize: 134 } : undefined;
    return { type: "file", path, size, lfs, oid: hash("sha1", `blob ${size}\0`, lfs ? "pointer" : bytes) };
  };
  const server = createServer((request, reply) => {
    const url = decodeURIComponent(request.url.split("?")[0]);
    const hasToken = (token) => request.headers.authorization === `Bearer ${token}`;
    const isBarred = hub.gateToken !== undefined && !hasToken(hub.gateToken);
    if (hasToken(hub.expiredToken)) return reply.writeHead(401).end();
    if (url === `/api/models/${repository}/tree/main`) {
      hub.listings++;
      return reply.end(JSON.stringify(Object.entries(files).map((file) => entryOf(file, isBarred))));
    }
    if (isBarred) return reply.writeHead(request.headers.authorization ? 403 : 401).end();
    const path = url.replace(`/${repository}/resolve/main/`, "").replace("/cdn/", "");
    if (!files[path]) return reply.writeHead(404).end("not found");
    if (files[path].length > LARGE_BYTES && !url.startsWith("/cdn/"))
      return reply.writeHead(302, { location: `${hub.cdnUrl}/cdn/${path}` }).end();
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
