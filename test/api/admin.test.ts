import OpenAI from "openai";
import { expect, test } from "vitest";
import { newDataDir } from "../support/scripted.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { fillLedger, UNPRICED, workedRun } from "../support/store/rounds.ts";
import { workedExample } from "../support/worked-example.ts";

const DAY = 86_400;
const MAY_1 = Date.parse("2030-05-01T00:00:00Z") / 1000;

async function withHistory() {
  const dataDir = newDataDir();
  await fillLedger(dataDir, [
    ...workedRun({ run_id: "a", key: "ada", ended_at: "2030-05-01T00:00:00.000Z" }),
    ...workedRun({ run_id: "b", key: "bob", ended_at: "2030-05-01T23:59:59.999Z" }),
    ...workedRun({ run_id: "c", key: "ada", ended_at: "2030-05-03T12:00:00.000Z", model: "small", ...UNPRICED }),
  ]);
  const { server, services } = await workedExample({ dataDir });
  const usageFor = (adminAPIKey) =>
    new OpenAI({ baseURL: `${server.url}/v1`, adminAPIKey, apiKey: "unused", maxRetries: 0 }).admin.organization.usage;
  return {
    usage: usageFor(await keyFor(services, "root", { admin: true })),
    ordinary: usageFor(await keyFor(services, "ada")),
  };
}

test("the openai client reads usage in buckets, grouped, filtered and paged", async () => {
  const { usage } = await withHistory();
  const query = { start_time: MAY_1, end_time: MAY_1 + 3 * DAY, limit: 2 };
  const page = await usage.completions(query);
  const twoRuns = { input_tokens: 400, input_cached_tokens: 128, output_tokens: 70, num_model_requests: 2 };
  expect(page).toMatchObject({
    has_more: true,
    data: [
      { object: "bucket", start_time: MAY_1, end_time: MAY_1 + DAY, results: [{ ...twoRuns, model: null }] },
      { results: [] },
    ],
  });
  expect(await usage.completions({ ...query, page: page.next_page, group_by: ["model"] })).toMatchObject({
    has_more: false,
    data: [{ start_time: MAY_1 + 2 * DAY, results: [{ model: "small", input_tokens: 200 }] }],
  });
  const hours = { start_time: MAY_1, bucket_width: "1h", group_by: ["api_key_id"], api_key_ids: ["bob", "eve"] };
  const { data } = await usage.completions(hours);
  expect(data.map(({ results }) => results.map((result) => result.api_key_id).join())).toEqual([
    ...Array(23).fill(""),
    "bob",
  ]);
});

test("it reads costs, by line item too, and what has no price has no amount", async () => {
  const { usage } = await withHistory();
  const { data } = await usage.costs({ start_time: MAY_1, end_time: MAY_1 + 3 * DAY });
  expect(data.map(({ results }) => results.map((result) => result.amount))).toEqual([
    [{ value: 0.0000462, currency: "usd" }],
    [],
    [undefined],
  ]);
  const items = await usage.costs({ start_time: MAY_1, limit: 1, group_by: ["line_item"], api_key_ids: ["ada"] });
  expect(
    Object.fromEntries(items.data[0].results.map((it) => [it.line_item, [it.quantity, it.cost_pico_usd]])),
  ).toEqual({
    "gpt-oss-20b, input_tokens": [136, "10200000"],
    "gpt-oss-20b, cached_input_tokens": [64, "2400000"],
    "gpt-oss-20b, output_tokens": [20, "6000000"],
    "gpt-oss-20b, reasoning_tokens": [15, "4500000"],
    "gpt-oss-20b, python_calls": [1, "0"],
  });
});

test("an ordinary key reads none of it, and a bad query names its field", async () => {
  const { usage, ordinary } = await withHistory();
  await expect(ordinary.completions({ start_time: MAY_1 })).rejects.toMatchObject({ status: 403 });
  await expect(ordinary.costs({ start_time: MAY_1 })).rejects.toMatchObject({ status: 403 });
  await expect(usage.completions({})).rejects.toMatchObject({ status: 400, param: "start_time" });
  await expect(usage.completions({ start_time: 0, limit: 32 })).rejects.toMatchObject({ status: 400, param: "limit" });
});

test("the metrics count a run's tokens under OpenTelemetry's names", async () => {
  const { ask, server, services } = await workedExample();
  await ask();
  const text = await (await fetch(`${server.url}/metrics`)).text();
  const sample = (name, label = "") => Number(text.match(new RegExp(`^${name}\\{.*${label}.*\\} (.*)$`, "m"))?.[1]);
  const counters = ["input", "cache_read_input", "output", "reasoning_output"];
  expect(counters.map((name) => sample(`gen_ai_client_inference_usage_${name}_tokens_total`))).toEqual([
    200, 64, 35, 15,
  ]);
  expect(sample("gen_ai_client_token_usage_sum", 'gen_ai_token_type="output"')).toBe(35);
  expect(sample("gen_ai_server_time_to_first_token_seconds_count", 'gen_ai_request_model="scripted"')).toBe(1);
  expect((await fetch(`${server.url}/metrics`, as(await keyFor(services, "ada")))).status).toBe(403);
});
