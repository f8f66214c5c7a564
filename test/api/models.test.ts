import { expect, test } from "vitest";
import { ids } from "../support/models/o200k.ts";
import { answers, serveScript } from "../support/scripted.ts";
import { scriptedEngine } from "../support/scripted-engine.ts";
import { as, keyFor } from "../support/store/keys.ts";

async function serveTwo() {
  const large = scriptedEngine([answers("large")], { idsOf: ids });
  const otherModels = [{ name: "gpt-oss-120b", engine: large, names: ["claude-opus-*"], cacheRule: "all-rounds" }];
  const served = await serveScript([answers("small")], { name: "gpt-oss-20b", otherModels });
  return { ...served, large };
}

test("each name leads to its model, in every API, and the reply has the name that is billed", async () => {
  const { ask, chat, message, client } = await serveTwo();
  const small = { model: "gpt-oss-20b", output_text: "small", cache_rule: "first-round" };
  for (const model of [
    undefined,
    "gpt-oss-20b",
    "openai/gpt-oss-20b",
    "gpt-oss:20b",
    "gpt-oss",
    "openai.gpt-oss-20b-1:0",
  ])
    expect(await ask({ model })).toMatchObject(small);
  expect(await ask({ model: "gpt-oss:120b" })).toMatchObject({ output_text: "large", cache_rule: "all-rounds" });
  expect(await chat({ model: "groq/openai/gpt-oss-120b" })).toMatchObject({ model: "gpt-oss-120b" });
  expect(await message({ model: "claude-opus-4-5" })).toMatchObject({
    model: "gpt-oss-120b",
    content: [{ text: "large" }],
  });
  for (const model of ["someone/gpt-oss-20b-tuned", "gpt-oss-safeguard-20b", "claude-haiku", "xclaude-opus-4"])
    await expect(ask({ model })).rejects.toMatchObject({ status: 400, code: "model_not_found" });
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(["gpt-oss-20b", "gpt-oss-120b"]);
});

test("a key that is held to a model sees only that, gets it by default, and is refused another under any name", async () => {
  const { ask, client, services } = await serveTwo();
  const key = as(await keyFor(services, "ada", { models: ["openai/gpt-oss-120b"] }));
  expect((await client.models.list(key)).data.map(({ id }) => id)).toEqual(["gpt-oss-120b"]);
  expect(await ask({ model: undefined }, key)).toMatchObject({ model: "gpt-oss-120b" });
  await expect(ask({ model: "gpt-oss:20b" }, key)).rejects.toMatchObject({ status: 403, param: "model" });
  await expect(client.models.retrieve("gpt-oss-20b", key)).rejects.toMatchObject({ status: 404 });
});

test("a model that is down takes no other with it", async () => {
  const { ask, large, server } = await serveTwo();
  large.fault = "it fell over.";
  await expect(ask({ model: "gpt-oss-120b" })).rejects.toMatchObject({ status: 503 });
  expect([(await ask({ model: "gpt-oss-20b" })).status, (await fetch(`${server.url}/health`)).status]).toEqual([
    "completed",
    200,
  ]);
});
