/** What a request holds of the server from its first byte to its reply's last. */
import { once } from "node:events";
import { connect } from "node:net";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { answers, deferred, serveScript } from "../../support/scripted.ts";
import { entriesOf } from "../../support/store/ledger.ts";

const KB = 1024;
const ROOM = { intake: { bodiesMb: 100 / KB } };
/** An unknown field gives a body its size, and leaves the prompt small. */
const padded = (kilobytes) => JSON.stringify({ input: "Hi", padding: "x".repeat(kilobytes * KB) });

const post = ({ server }, body, headers) =>
  fetch(`${server.url}/v1/responses`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
  });
const statusOf = async (served, kilobytes) => (await post(served, padded(kilobytes))).status;

async function send({ server }, ...parts) {
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1");
  onTestFinished(() => socket.destroy());
  await once(socket, "connect");
  for (const part of parts) socket.write(part);
  return socket;
}
const head = (length, more = "") =>
  `POST /v1/responses HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n${more}Content-Length: ${length}\r\n\r\n`;

test("a body takes room until its reply has ended, and one that is alone always has room", async () => {
  const gate = deferred();
  const script = [{ output: answers("ok"), gate: gate.promise }];
  const served = await serveScript(() => script.shift() ?? answers("ok"), ROOM);
  const running = post(served, padded(70));
  await served.engine.stalled;

  const refused = await post(served, padded(40));
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([503, "1"]);
  expect((await refused.json()).error.message).toContain("limits.bodiesMb");
  const file = new File([Buffer.alloc(40 * KB)], "a");
  await expect(served.client.files.create({ file, purpose: "user_data" })).rejects.toMatchObject({ status: 503 });
  expect(await statusOf(served, 20)).toBe(200);

  gate.resolve();
  expect([(await running).status, await statusOf(served, 500)]).toEqual([200, 200]);
});

test("an unfinished body counts for what it has inflated to, until its sender leaves", async () => {
  const served = await serveScript([answers("ok")], ROOM);
  await send(served, head(900 * KB));
  const packed = gzipSync(padded(60));
  const begin = () => send(served, head(packed.length, "Content-Encoding: gzip\r\n"), packed.subarray(0, -8));
  const senders = [await begin(), await begin()];
  const [refusal] = await Promise.race(senders.map((sender) => once(sender, "data")));
  expect(String(refusal)).toMatch(/^HTTP\/1.1 503/);
  for (const sender of senders) sender.destroy();
  await expect.poll(() => statusOf(served, 90)).toBe(200);
});

test("a body may be compressed, begin with a byte order mark, and be split inside a character", async () => {
  const served = await serveScript([answers("ok")]);
  const body = Buffer.from(`\uFEFF${JSON.stringify({ input: "Hi", metadata: { text: "🦦".repeat(50_000) } })}`);
  const forms = { identity: body, gzip: gzipSync(body), deflate: deflateSync(body), br: brotliCompressSync(body) };
  for (const [encoding, bytes] of Object.entries(forms)) {
    const { metadata } = await (await post(served, bytes, { "content-encoding": encoding })).json();
    expect(metadata.text === "🦦".repeat(50_000), encoding).toBe(true);
  }
  for (const encoding of ["gzip", "zstd"])
    expect((await (await post(served, body, { "content-encoding": encoding })).json()).error.code).toBe("invalid_json");
});

test("a hang-up also stops a run whose reply was waiting behind another on its connection", async () => {
  const served = await serveScript([{ output: "<|channel|>final<|message|>Well", after: "stall" }]);
  const body = JSON.stringify({ input: "Hi", stream: true });
  const socket = await send(served, head(body.length), body, head(body.length), body);
  await expect.poll(() => served.engine.generated).toBe(8);
  socket.destroy();
  const outcomes = async () => (await entriesOf(served.services)).map(({ outcome }) => outcome);
  await expect.poll(outcomes).toEqual(["cancelled", "cancelled"]);
  await served.server.drain();
  expect(served.logged.filter(({ msg }) => msg.includes("still in progress"))).toEqual([]);
});
