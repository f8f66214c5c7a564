import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { listen } from "../../../src/api/listen.ts";
import { start } from "../../support/cli.ts";
import { answers, collect, deferred, serveScript } from "../../support/scripted.ts";
import { hasPostgres, PASSWORD, unreliable } from "../../support/servers/postgres.ts";
import { slowTest } from "../../support/slow.ts";
import { newPlace } from "../../support/store/databases.ts";
import { keyFor } from "../../support/store/keys.ts";
import { entriesOf } from "../../support/store/ledger.ts";

const PATIENTLY = { timeout: 60_000 };
/** Of /health/live, /health and /health/ready. */
const probes = ({ url }) =>
  Promise.all(["/live", "", "/ready"].map(async (path) => (await fetch(`${url}/health${path}`)).status));

test("a server is alive while its model loads and ready only after, and neither probe needs a key", async () => {
  const loading = await listen("127.0.0.1", 0, { log: pino({ level: "silent" }), services: () => undefined });
  onTestFinished(() => loading.close());
  const { server, services } = await serveScript([]);
  await keyFor(services, "ada");
  expect([await probes(loading), await probes(server)]).toEqual([
    [200, 503, 503],
    [200, 200, 200],
  ]);
});

test("an engine that is down asks for a restart only if it is in this process", async () => {
  const { server, engine, services } = await serveScript([]);
  engine.fault = "lost";
  expect(await probes(server)).toEqual([503, 503, 503]);
  services.models[0].card.placement = { ...services.models[0].card.placement, device: "remote" };
  expect(await probes(server)).toEqual([200, 503, 503]);
});

test.each([{ stream: true }, { background: true }])(
  "a draining server refuses new runs, and waits for one with %j",
  async (how) => {
    const gate = deferred();
    const { ask, server, engine, services, settled } = await serveScript([
      { output: answers("ok"), gate: gate.promise },
    ]);
    const reply = await ask(how);
    await engine.stalled;
    let isDrained = false;
    const draining = server.drain().then(() => (isDrained = true));
    await vi.waitUntil(async () => (await probes(server)).join() === "200,503,503", PATIENTLY);
    const { status, code, headers } = await ask().catch((error) => error);
    expect([status, code, headers.get("retry-after"), isDrained]).toEqual([503, "unavailable", "1", false]);

    gate.resolve();
    await draining;
    await server.close();
    expect([(await settled).reason, services.live.size]).toEqual(["answered", 0]);
    if (how.stream) expect((await collect(reply)).at(-1).type).toBe("response.completed");
  },
);

test("a run that outlasts the drain is cancelled, and billed", async () => {
  const script = [{ output: answers("ok"), gate: new Promise(() => {}) }];
  const { ask, server, engine, dataDir } = await serveScript(script, { drain: { seconds: 0.1 } });
  const events = collect(await ask({ stream: true }));
  await engine.stalled;
  await server.drain();
  await server.close();
  expect((await events).at(-1).response).toMatchObject({ status: "cancelled", usage: { output_tokens: 4 } });
  const { services } = await serveScript([], { dataDir });
  expect(await entriesOf(services)).toMatchObject([{ outcome: "cancelled", output_tokens: 4 }]);
});

slowTest(
  "after SIGTERM a server is not ready, but serves through its notice; a second signal ends it at once",
  async () => {
    const flags = ["serve", "--model", "demo", "--tools", "none", "--port", "0", "--json"];
    const child = start(flags, { RUNTIME_DRAIN_NOTICE_SECONDS: "600" });
    const log = text(child.stderr);
    const server = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
    child.kill("SIGTERM");
    await vi.waitUntil(async () => (await probes(server)).join() === "200,200,503", PATIENTLY);
    const headers = { "content-type": "application/json", "x-request-id": "from-the-balancer" };
    const reply = await fetch(`${server.url}/v1/responses`, { method: "POST", headers, body: '{"input": "Hi"}' });
    expect([reply.status, reply.headers.get("connection")]).toEqual([200, "close"]);
    child.kill("SIGTERM");
    expect(await once(child, "close")).toEqual([null, "SIGTERM"]);
    expect((await log).trimEnd().split("\n").map(JSON.parse).slice(-2)).toMatchObject([
      { msg: "draining" },
      { msg: "run settled", request_id: "from-the-balancer" },
    ]);
  },
);

test("a request's id is in its reply, as each client reads it, and in its lines of the log", async () => {
  const { ask, message, logged } = await serveScript([answers("ok")]);
  const replies = [await ask(), await message(), await ask({}, { headers: { "x-request-id": 'no "id"' } })];
  const ids = [...replies.map((reply) => reply._request_id), (await ask({ model: "PLUGH" }).catch((e) => e)).requestID];
  expect([new Set(ids).size, ids]).toEqual([4, Array(4).fill(expect.stringMatching(/^req_\w+$/))]);
  expect(logged.map(({ request_id }) => request_id)).toEqual(ids);
  expect(logged.at(-1)).toMatchObject({ method: "POST", path: "/v1/responses", status: 400, code: "model_not_found" });
  expect(JSON.stringify(logged)).not.toContain("PLUGH");
});

test.skipIf(!hasPostgres)(
  "without its database a server is alive and not ready, and afterwards bills what it owed",
  async () => {
    const way = await unreliable((await newPlace("postgres")).url);
    const gate = deferred();
    const options = { databaseUrl: way.url, postgres: { waitSeconds: 1, leaseSeconds: 2 } };
    const served = await serveScript([{ output: answers("ok"), gate: gate.promise }], options);
    const { ask, server, engine, services, logged } = served;
    const events = collect(await ask({ stream: true }));
    await engine.stalled;
    way.cut();
    await vi.waitUntil(async () => (await probes(server)).join() === "200,200,503", PATIENTLY);
    gate.resolve();
    const { response } = (await events).at(-1);
    const refusal = await ask().catch((error) => error);
    expect([response.status, refusal.status, refusal.code]).toEqual(["failed", 503, "ledger_unavailable"]);

    way.mend();
    await vi.waitUntil(async () => (await probes(server)).join() === "200,200,200", PATIENTLY);
    expect(await entriesOf(services)).toMatchObject([{ run_id: response.id, output_tokens: 5 }]);
    expect(JSON.stringify([logged, response, refusal.message])).not.toContain(PASSWORD);
  },
);
