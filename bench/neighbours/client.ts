import { once } from "node:events";
import { request } from "node:http";

/** Serializes a body before anything is timed. */
export const prepare = (path, body) => ({
  path,
  bytes: Buffer.from(typeof body === "string" ? body : JSON.stringify(body)),
});

/** Longer replies are read and dropped, so that they do not disturb the process that holds the stopwatch. */
const KEPT_CHARACTERS = 100_000;
const FIRST_TOKEN = /\.delta"/;

/** One key's client. `statuses` counts its replies. `signal` hangs up on all of its requests. */
export function createClient({ url, secrets }, key, signal) {
  const statuses = {};
  const headers = { "content-type": "application/json", authorization: `Bearer ${secrets[key]}` };

  async function send({ path, bytes }) {
    const startMs = performance.now();
    const sent = request(url + path, { method: "POST", agent: false, headers, signal });
    // A server that refuses a body may close the connection while it is still being sent.
    sent.on("error", () => {});
    const [reply] = await once(sent.end(bytes), "response");
    const admittedMs = performance.now() - startMs;
    let [text, firstTokenMs] = [""];
    for await (const chunk of reply) {
      if (text.length < KEPT_CHARACTERS) text += chunk;
      if (firstTokenMs === undefined && text.length < KEPT_CHARACTERS && FIRST_TOKEN.test(text))
        firstTokenMs = performance.now() - startMs;
    }
    statuses[reply.statusCode] = (statuses[reply.statusCode] ?? 0) + 1;
    return { status: reply.statusCode, text, admittedMs, firstTokenMs };
  }

  return { send, statuses };
}
