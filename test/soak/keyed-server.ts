import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Keys } from "../../src/store/keys.ts";
import { openDatabase } from "../../src/store/open.ts";
import { startServer } from "./soak.ts";

/** The soak's server. `newKey` gives a function that sends a request with a new key: a POST if it has a body. */
export async function withKeyedServer(use) {
  const folder = mkdtempSync(join(tmpdir(), "runtime-soak-"));
  const database = await openDatabase(folder);
  const server = await startServer(folder);
  async function newKey(limits = {}) {
    const { secret } = await new Keys(database).create({ admin: false }, limits, new Date());
    const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
    return async (path, body) => {
      const text = typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body;
      const reply = await fetch(`${server.url}/v1/${path}`, { method: body ? "POST" : "GET", headers, body: text });
      return { status: reply.status, text: await reply.text() };
    };
  }
  try {
    return await use(server, newKey);
  } catch (error) {
    // If the server has died, this throws with the end of its log.
    await server.usage();
    throw error;
  } finally {
    await Promise.all([server.close(), database.close()]);
    rmSync(folder, { recursive: true, force: true });
  }
}
