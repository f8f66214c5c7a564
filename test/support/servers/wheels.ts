/** Tiny wheels, and a package index on loopback that serves them. */
import { createHash } from "node:crypto";
import { crc32, deflateRawSync } from "node:zlib";
import { onTestFinished, vi } from "vitest";
import { loopback } from "./loopback.ts";

/** Little-endian fields, each given as [bytes, value]. */
function fields(...pairs) {
  const parts = pairs.map(([size, value]) => {
    const part = Buffer.alloc(size);
    part.writeUIntLE(value, 0, size);
    return part;
  });
  return Buffer.concat(parts);
}

/** A zip archive of `files`, by path. Zip libraries refuse the bad paths that some tests need. */
function zip(files) {
  const [bodies, directory] = [[], []];
  let offset = 0;
  for (const [path, text] of Object.entries(files)) {
    const [name, content] = [Buffer.from(path), Buffer.from(text)];
    const packed = deflateRawSync(content);
    const sizes = fields([4, crc32(content)], [4, packed.length], [4, content.length], [2, name.length], [2, 0]);
    const header = Buffer.concat([fields([2, 20], [2, 0x800], [2, 8], [4, 0]), sizes]);
    const body = Buffer.concat([fields([4, 0x04034b50]), header, name, packed]);
    directory.push(fields([4, 0x02014b50], [2, 20]), header, fields([6, 0], [4, 0], [4, offset]), name);
    bodies.push(body);
    offset += body.length;
  }
  const [listing, count] = [Buffer.concat(directory), bodies.length];
  const end = fields([4, 0x06054b50], [4, 0], [2, count], [2, count], [4, listing.length], [4, offset], [2, 0]);
  return Buffer.concat([...bodies, listing, end]);
}

/** `files` are texts by path, and `requires` is its Requires-Dist. */
export function makeWheel(filename, files, requires = []) {
  const [name, version] = filename.split("-");
  const lines = [`Name: ${name}`, `Version: ${version}`, ...requires.map((each) => `Requires-Dist: ${each}`)];
  const metadata = `Metadata-Version: 2.1\n${lines.join("\n")}\n`;
  const bytes = zip({ ...files, [`${name}-${version}.dist-info/METADATA`]: metadata });
  return { filename, bytes, metadata, sha256: createHash("sha256").update(bytes).digest("hex") };
}

/** Its address is `indexUrl`. A wheel's `attributes` go into its link, and its `send` takes over the reply. */
export async function serveWheels(wheels) {
  const server = await loopback(({ path }, response) => {
    const [, kind, name] = path.split("/");
    const listed = wheels.filter(({ filename }) => filename.split("-")[0].toLowerCase().replaceAll("_", "-") === name);
    const link = ({ filename, sha256, url = `../../files/${filename}`, attributes = "" }) =>
      `<a href="${url}#sha256=${sha256}" ${attributes}>${filename}</a>`;
    if (kind === "simple" && listed.length > 0) return response.end(listed.map(link).join("\n"));
    const wheel = wheels.find(({ filename }) => name.startsWith(filename));
    if (wheel === undefined) return response.writeHead(404).end();
    if (name.endsWith(".metadata")) return response.end(wheel.metadata);
    return wheel.send ? wheel.send(response) : response.end(wheel.bytes);
  });
  onTestFinished(() => server.close());
  return { ...server, indexUrl: `${server.url}/simple` };
}

/** The same, as the index of the user's pip, until the test ends. */
export async function useIndex(wheels) {
  const index = await serveWheels(wheels);
  vi.stubEnv("PIP_INDEX_URL", index.indexUrl).stubEnv("PIP_NO_INDEX", "0");
  onTestFinished(() => void vi.unstubAllEnvs());
  return index;
}
