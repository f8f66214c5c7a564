import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseRetryAfter, retryableError } from "../../../src/engine/remote/failures.ts";
import { Replicas } from "../../../src/engine/remote/replicas.ts";
import { RuntimeError } from "../../../src/errors.ts";
import { loopback, sendEvent, sendJson } from "../../support/servers/loopback.ts";

const KEY = "sk-upstream-secret";
const says = (word) => (response) => {
  sendEvent(response, word);
  response.end();
};
const fails = (status, headers) => (response) => sendJson(response, { error: { message: "No" } }, status, headers);

/** Answers with each of `replies` in turn, and with the last from then on. */
async function replica(...replies) {
  const state = { health: 200, asked: 0 };
  const server = await loopback(({ path }, response) =>
    path === "/health"
      ? sendJson(response, {}, state.health)
      : replies[Math.min(state.asked++, replies.length - 1)](response),
  );
  onTestFinished(server.close);
  return Object.assign(state, server);
}

async function pool(servers, options = {}) {
  const logged = [];
  const note = (...line) => logged.push(line);
  const replicas = await Replicas.start({
    ...{ urls: servers.map(({ url }) => url), key: KEY, healthPath: "/health", log: { info: note, warn: note } },
    ...{ connectSeconds: 10, silenceSeconds: 10, healthSeconds: 3600, retries: 1, ...options },
  });
  onTestFinished(() => replicas.close());
  async function* words(events) {
    for await (const { data } of events) {
      if (data.startsWith("error")) throw retryableError(data);
      yield data;
    }
  }
  async function ask(affinity, heard = [], signal = undefined) {
    const attempt = (replica) => words(replica.events({ path: "/go", body: {}, signal }));
    for await (const word of replicas.attempts({ affinity, signal }, attempt)) heard.push(word);
    return heard.join(" ");
  }
  return { replicas, ask, logged };
}

const CONVERSATIONS = Array.from({ length: 30 }, (_, at) => `conversation ${at}`);

test("servers that share no state send a conversation to the same replica, and use them all", async () => {
  const servers = [await replica(says("a")), await replica(says("b"))];
  const [one, other] = [await pool(servers), await pool(servers.toReversed())];
  const homes = await Promise.all(CONVERSATIONS.map((name) => one.ask(name)));
  expect(await Promise.all(CONVERSATIONS.map((name) => other.ask(name)))).toEqual(homes);
  expect(new Set(homes)).toEqual(new Set(["a", "b"]));
});

test("a conversation that failed over stays with its new cache, and new ones return to the replica", async () => {
  const [a, b] = [await replica(says("a")), await replica(says("b"))];
  const { replicas, ask } = await pool([a, b]);
  const all = async (suffix) => new Set(await Promise.all(CONVERSATIONS.map((name) => ask(name + suffix))));
  a.health = 503;
  await replicas.check();
  expect(await all("")).toEqual(new Set(["b"]));
  expect(a.asked).toBe(0);
  a.health = 200;
  await replicas.check();
  expect(await all("")).toEqual(new Set(["b"]));
  expect(await all(" anew")).toEqual(new Set(["a", "b"]));
});

test.each([
  ["a 503", fails(503)],
  ["a 429", fails(429)],
  ["a dropped connection", (response) => response.destroy()],
  ["an error in the stream", says("error")],
  ["silence", () => undefined],
])("%s before the first token leads to another attempt", async (_, failure) => {
  const server = await replica(failure, says("fine"));
  expect(await (await pool([server], { silenceSeconds: 0.5 })).ask()).toBe("fine");
  expect(server.asked).toBe(2);
});

test("a replica that has died since its last check is passed over", async () => {
  const [a, b] = [await replica(says("a")), await replica(says("b"))];
  const { ask } = await pool([a, b], { retries: 0 });
  await a.close();
  expect([await ask(), await ask()]).toEqual(["b", "b"]);
});

test("nothing is tried again after the first token, or after a refusal of the request itself", async () => {
  const breaks = (response) => {
    sendEvent(response, "half");
    response.socket.end();
  };
  const server = await replica(breaks, fails(400), says("fine"));
  const { ask } = await pool([server]);
  const heard = [];
  await expect(ask("x", heard)).rejects.toThrow("broke off its reply");
  await expect(ask()).rejects.toMatchObject({ code: "invalid_value" });
  expect([heard, server.asked]).toEqual([["half"], 2]);
});

test("attempts are bounded", async () => {
  const server = await replica(fails(500));
  await expect((await pool([server])).ask()).rejects.toThrow("answered HTTP 500: No.");
  expect(server.asked).toBe(2);
});

test("Retry-After is waited for, and a long one is passed on without another call", async () => {
  const server = await replica(fails(429, { "retry-after": "1" }), says("ok"), fails(429, { "retry-after": "120" }));
  const { ask } = await pool([server]);
  const startMs = performance.now();
  expect(await ask()).toBe("ok");
  expect(performance.now() - startMs).toBeGreaterThan(990);
  await expect(ask()).rejects.toMatchObject({ code: "rate_limit_exceeded", retryAfterSeconds: 120 });
  await expect(ask()).rejects.toThrow("asked for a pause");
  expect(server.asked).toBe(3);
  expect(parseRetryAfter("Wed, 21 Oct 2026 07:28:00 GMT", Date.UTC(2026, 9, 21, 7, 27, 53))).toBe(7);
});

test("a hang-up closes the connection, and ends the stream without an error", async () => {
  const hangUp = new AbortController();
  let closed: Promise<unknown> | undefined;
  const server = await replica((response) => {
    closed = once(response, "close");
    sendEvent(response, "one");
  });
  const heard = [];
  const asked = (await pool([server])).ask("x", heard, hangUp.signal);
  await expect.poll(() => heard).toEqual(["one"]);
  hangUp.abort();
  expect(await asked).toBe("one");
  await closed;
});

test("the key is sent, and is in no error or log line even if the server echoes it", async () => {
  const echoes = (status, said) => (response) => sendJson(response, { error: said }, status);
  const server = await replica(echoes(500, `Bad ${KEY}`), says(`error ${KEY}`), echoes(401, "Bad sk-upstr***cret"));
  const { ask, logged } = await pool([server]);
  const errors = [await ask().catch((error) => error.stack), await ask().catch((error) => error.stack)];
  expect(server.calls.at(-1).headers.authorization).toBe(`Bearer ${KEY}`);
  expect(errors).toEqual([expect.stringContaining("error [key]"), expect.stringContaining("RUNTIME_ENGINE_KEY")]);
  expect(JSON.stringify([errors, logged])).not.toContain("sk-upstr");
});

test("nor is a key that the server has escaped, in a health check or in a body of no known shape", async () => {
  const server = await loopback((_, response) => response.writeHead(500).end(String.raw`{"why":"Bad a\/b+c\u003D"}`));
  onTestFinished(server.close);
  await expect(pool([server], { key: "a/b+c=" })).rejects.toThrow('{"why":"Bad [key]"}');
});

test("the pool has a fault only while every replica is down, and does not start with one", async () => {
  const server = await replica(says("a"));
  const { replicas } = await pool([server]);
  server.health = 503;
  await replicas.check();
  expect(replicas.fault).toBe("No replica passes its health check; the log says why.");
  await expect(pool([server])).rejects.toThrow(/HTTP 503.*check --engine-url/);
  server.health = 401;
  await expect(pool([server])).rejects.toThrow("RUNTIME_ENGINE_KEY");
  server.health = 403;
  await pool([server]);
  server.health = 200;
  await replicas.check();
  expect(replicas.fault).toBeUndefined();
});

test("a replica that is down is checked again within five seconds, however rare the checks are", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const server = await replica(says("a"));
  const { replicas } = await pool([server]);
  server.health = 502;
  await replicas.check();
  server.health = 200;
  vi.advanceTimersByTime(5000);
  await expect.poll(() => replicas.fault).toBeUndefined();
});

test("a replica that comes up with another model gets no prompt", async () => {
  const [right, wrong] = [await replica(says("right")), await replica(says("wrong"))];
  const vet = async ({ url }) => {
    if (url === wrong.url) throw new RuntimeError({ code: "engine_mismatch", problem: "Another model." });
  };
  await expect(pool([right, wrong], { vet })).rejects.toThrow("Another model.");
  wrong.health = 503;
  const { replicas, ask } = await pool([right, wrong], { vet });
  wrong.health = 200;
  await replicas.check();
  expect([await ask(), await ask()]).toEqual(["right", "right"]);
});

test("a crowd with one affinity spills over once its replica is 32 calls ahead", async () => {
  const { ask } = await pool([await replica(says("a")), await replica(says("b"))]);
  const homes = await Promise.all(Array.from({ length: 33 }, () => ask("the same few examples")));
  expect(homes.lastIndexOf(homes[0])).toBe(31);
});
