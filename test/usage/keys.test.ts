import { readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../src/index.ts";
import { oneLine, run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, serveScript, thinks } from "../support/scripted.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { commandsOn, entriesOf } from "../support/store/ledger.ts";

/** With any header, which fetch does not allow. */
const statusWith = (url, headers) =>
  new Promise((resolve, reject) => {
    request(url, { headers }, (reply) => resolve(reply.resume().statusCode))
      .on("error", reject)
      .end();
  });

test("a key is shown once, stored as a hash, accepted in either header, and refused once revoked", async () => {
  const { ask, anthropic, message, services, dataDir, server } = await serveScript([answers("ok")]);
  const { runtime, json } = commandsOn(dataDir);
  await ask();
  const secret = (await runtime("keys", "create", "ada")).stdout.trim();
  await expect(ask()).rejects.toMatchObject({ status: 401, code: "invalid_api_key" });
  await expect(message()).rejects.toMatchObject({ status: 401, error: { error: { type: "authentication_error" } } });
  expect((await fetch(`${server.url}/health`)).status).toBe(200);

  await ask({}, as(secret));
  anthropic.apiKey = secret;
  await message();
  expect((await entriesOf(services)).map(({ key }) => key)).toEqual([null, "ada", "ada"]);
  expect(await json("keys", "list")).toMatchObject([{ name: "ada", hint: secret.slice(-4), admin: false }]);

  await runtime("keys", "revoke", "ada");
  await expect(ask({}, as(secret))).rejects.toThrow(/revoked/);
  await expect(ask()).rejects.toMatchObject({ status: 401 });
  await server.close();
  expect(readFileSync(join(dataDir, "runtime.sqlite"), "latin1")).not.toContain(secret.slice(6));
});

test("limits can be set and lifted, and bad names and amounts are refused", async () => {
  const { runtime, json } = commandsOn(temporaryFolder());
  await runtime("keys", "create", "ada", "--budget-usd", "12.50", "--per", "month", "--rpm", "60");
  expect(await json("keys", "limit", "ada", "--rpm", "none", "--tpm", "9000")).toMatchObject([
    { budget_pico_usd: "12500000000000", budget_period: "month", requests_per_minute: null, tokens_per_minute: 9000 },
  ]);
  expect(await runtime("keys", "create", "ada")).toEqual(oneLine(/There is, or was, a key named "ada"/));
  expect(await runtime("keys", "create", "=1+1")).toEqual(oneLine(/cannot be a key's name/));
  expect(await runtime("keys", "create", "--budget-usd", "12,50")).toEqual(oneLine(/--budget-usd.*plain number/));
  expect(await runtime("keys", "revoke", "bob")).toEqual(oneLine(/no key named "bob"/));
});

test("with no keys, only loopback may be bound", async () => {
  const refusal = await run([
    "serve",
    "--model",
    "demo",
    "--host",
    "0.0.0.0",
    "--port",
    "0",
    "--data-dir",
    temporaryFolder(),
  ]);
  expect(refusal).toEqual(oneLine(/needs an API key.*runtime keys create/));
});

test("a web page cannot use an open server, from its own origin or under a name that it has pointed here", async () => {
  const { server } = await serveScript([]);
  const status = (headers) => statusWith(`${server.url}/v1/models`, headers);
  const pages = [{ origin: "https://example.com" }, { origin: "null" }, { origin: "http://127.0.0.1:1" }];
  for (const headers of [...pages, { "sec-fetch-site": "cross-site" }, { host: "example.com" }])
    expect([headers, await status(headers)]).toEqual([headers, 403]);
  for (const headers of [{}, { host: "localhost:8000" }, { "sec-fetch-site": "none" }])
    expect([headers, await status(headers)]).toEqual([headers, 200]);
});

test("what one key has stored does not exist for another", async () => {
  const { ask, client, services } = await serveScript([thinks("Hm.") + answers("ok")]);
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const { id, output } = await ask({ include: ["reasoning.encrypted_content"] }, ada);
  const conversation = (await client.conversations.create({}, ada)).id;
  const { responses, conversations } = client;
  const uses = [
    (key) => responses.retrieve(id, {}, key),
    (key) => responses.inputItems.list(id, {}, key),
    (key) => ask({ previous_response_id: id }, key),
    (key) =>
      ask(
        {
          input: [
            { type: "item_reference", id: output[1].id },
            { role: "user", content: "Go on" },
          ],
        },
        key,
      ),
    (key) =>
      ask(
        {
          input: [
            { role: "user", content: "Go on" },
            { type: "reasoning", encrypted_content: output[0].encrypted_content },
          ],
        },
        key,
      ),
    (key) => ask({ conversation }, key),
    (key) => conversations.items.list(conversation, {}, key),
    (key) => conversations.update(conversation, { metadata: {} }, key),
    (key) => conversations.delete(conversation, key),
    (key) => responses.delete(id, key),
  ];
  for (const use of uses) {
    await expect(use(bob), String(use)).rejects.toMatchObject({ status: expect.toBeOneOf([400, 404]) });
    await use(ada);
  }
});

test("on a real engine, a key reuses its own cached prompt and never another's", async () => {
  const { dataDir, runtime } = commandsOn(temporaryFolder());
  const secretOf = async (name) => (await runtime("keys", "create", name)).stdout.trim();
  const [ada, bob] = [await secretOf("ada"), await secretOf("bob")];
  const server = await serve({ model: "demo", tools: [], port: 0, dataDir, logLevel: "silent" });
  onTestFinished(() => server.close());
  const chat = (RUNTIME_API_KEY) =>
    run(["chat", "--url", server.url, "--json", "Who are you?"], { env: { RUNTIME_API_KEY } });
  const freshTokens = async (secret) => {
    const { usage } = JSON.parse((await chat(secret)).stdout);
    return usage.input_tokens - usage.input_tokens_details.cached_tokens;
  };
  const cold = await freshTokens(ada);
  expect([cold > 1, await freshTokens(ada), await freshTokens(bob)]).toEqual([true, 1, cold]);
  expect(await chat("")).toEqual(oneLine(/needs an API key.*RUNTIME_API_KEY/));
});
