/** A worked run costs 23,100,000 picodollars, for 200 input and 35 output tokens in two rounds. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { labelText, parseLabel, toLabel } from "../../src/usage/labels.ts";
import { oneLine } from "../support/cli.ts";
import { answers, serveScript } from "../support/scripted.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { entriesOf } from "../support/store/ledger.ts";
import { chatRound, enter, PRICE, round, UNPRICED, workedRun, writerOn } from "../support/store/rounds.ts";

const RUN = 23_100_000;
const ODD_LABELS = ["=1+1", "<img src=x>", "none", "total", ' "a"', "a\u202eb", "a\0", "a\x01", "\ud83d", "\ud83e"];

const run = (run_id, day, given) => workedRun({ run_id, key: "ada", ended_at: `2030-${day}T23:30:00.000Z`, ...given });
const HISTORY = [
  ...run("a", "04-30", { end_user: "ann", project: "web", tags: { env: "prod", team: "red" } }),
  ...run("b", "05-01", { end_user: "ann", project: "app", tags: { team: "blue" } }),
  ...run("c", "05-02", { end_user: "Zoë", project: "web", tags: { team: "red" } }),
  ...run("d", "05-02", { key: "bob", end_user: "ann" }),
  ...run("e", "05-03", { version: 2 }),
];
const CREDIT = round({
  ...{ run_id: "adj_1", round: 0, kind: "adjustment", reason: "Outage", key: "ada", project: "web" },
  ...{ ...UNPRICED, cost_pico_usd: "-3000000000", ended_at: "2030-05-04T00:00:00.000Z" },
});
const PROVIDED = chatRound("upstream", {
  ...{ run_id: "p", key: "ada", input_tokens: 900, cached_tokens: 0, output_tokens: 100, reasoning_tokens: 40 },
  ...{ ...UNPRICED, price_source: "upstream", upstream_cost_pico_usd: "440000000", cost_pico_usd: "440000000" },
});

async function placeWith(kind, rounds) {
  const place = await newPlace(kind);
  await enter(await writerOn(await place.open()), rounds);
  return place;
}

const serveOn = ({ settings }, options) =>
  serveScript([answers("Hi.")], { ...settings, prices: () => PRICE, api: { tags: ["team", "10", "9"] }, ...options });

test("a label is bounded, keeps users apart, and is found again as it was sent or as it is shown", () => {
  const sent = [...ODD_LABELS, "x".repeat(256), "x".repeat(257), "x".repeat(258), "😀".repeat(256), "😀".repeat(9999)];
  const labels = sent.map(toLabel);
  expect(new Set(labels).size).toBe(sent.length);
  expect(labels.filter((label) => [...label].length > 256 || !label.isWellFormed())).toEqual([]);
  expect(labels.map((label) => parseLabel(labelText(label)))).toEqual(labels);
  expect(parseLabel("x".repeat(257))).toBe(toLabel("x".repeat(257)));
  expect(["😀".repeat(256), 7, "", null, {}].map(toLabel)).toEqual(["😀".repeat(256), "7", ...Array(3)]);
});

onBoth((kind) => {
  test("each API's entries have the end user, the project and the listed tags", async () => {
    const place = await newPlace(kind);
    const { server, services, ask, chat, complete, message } = await serveOn(place);
    const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused", project: "proj_1" });
    const metadata = { team: "red", 9: "a", 10: "b", secret: "s" };
    await client.responses.create({ input: "Hi", user: "old", safety_identifier: "new", metadata });
    await ask({ user: "ann", metadata: { user_id: "not here", team: "" } });
    await chat({ user: 42, metadata: { team: 7 } }, { headers: { "OpenAI-Project": "café" } });
    await complete({ user: "cy" }, { headers: { "OpenAI-Project": Buffer.from("東京").toString("latin1") } });
    await message({ metadata: { user_id: "di", team: "blue" } }, { headers: { "OpenAI-Project": "proj_2" } });
    await chat({ user: { id: 1 }, safety_identifier: "", metadata: ["team"] }, { headers: { "OpenAI-Project": "" } });
    expect((await entriesOf(services)).map(({ end_user, project, tags }) => [end_user, project, tags])).toEqual([
      ["new", "proj_1", { team: "red", 9: "a", 10: "b" }],
      ["ann", null, null],
      ["42", "café", { team: "7" }],
      ["cy", "東京", null],
      ["di", "proj_2", { team: "blue" }],
      [null, null, null],
    ]);
    expect(await place.json("audit", "verify")).toMatchObject({ ok: true, entries: 6 });
  });

  test("any text is accepted as a label, verifies, and stays text in a table, a page and a spreadsheet", async () => {
    const place = await newPlace(kind);
    const { chat } = await serveOn(place);
    const users = [...ODD_LABELS, "\x1b[2J\r\n=2", "a;=3", "a; b", "é".repeat(100_000)];
    for (const user of users) await chat({ user, metadata: { team: user } });
    const csv = (await place.runtime("audit", "export", "--format", "csv")).stdout;
    const file = join(place.settings.dataDir, "all.csv");
    writeFileSync(file, csv);
    for (const source of [[], [file]])
      expect(await place.json("audit", "verify", ...source)).toMatchObject({ ok: true, entries: users.length });
    expect(parse(csv, { columns: true })[0]).toMatchObject({ end_user: "'=1+1", tags: '{"team":"=1+1"}' });
    expect(csv.match(/;[^,"]*/g)).toEqual(["; b", "; b"]);

    const lines = (await place.runtime("usage", "--by", "user")).stdout.trimEnd().split("\n");
    expect(lines).toHaveLength(users.length + 2);
    expect(lines.filter((line) => /^(?:none|total)|[\p{Cc}\u202e]/u.test(line))).toEqual([lines.at(-1)]);
    expect((await place.json("usage", "--user", '"none"', "--tag", 'team="none"')).total.runs).toBe(1);
    expect((await place.json("usage", "--user", "none")).total.runs).toBe(0);
    const page = (await place.runtime("audit", "report", "--by", "user,tag:team")).stdout;
    expect(page).toContain("&lt;img src=x&gt;");
    expect(page).not.toMatch(/<img|\u202e/);
  });

  test("usage and the report group by several labels and by month, in the zone asked for", async () => {
    const { json, runtime } = await placeWith(kind, HISTORY);
    const rows = async (by, ...flags) =>
      (await json("usage", "--by", by, ...flags)).rows.map((row) =>
        [...by.split(",").map((group) => row[group === "run" ? "run_id" : group]), row.runs].join(),
      );
    expect(await rows("user")).toEqual([",1", "Zoë,1", "ann,3"]);
    expect(await rows("project,month")).toEqual([",2030-05,2", "app,2030-05,1", "web,2030-04,1", "web,2030-05,1"]);
    expect(await rows("month,tag:team", "--timezone", "Europe/Paris")).toEqual([
      "2030-05,,2",
      "2030-05,blue,1",
      "2030-05,red,2",
    ]);
    expect(await rows("key,run", "--limit", "3", "--user", "ann")).toEqual(["ada,a,1", "ada,b,1", "bob,d,1"]);
    expect((await runtime("usage", "--by", "key", "--by", "tag:env")).stdout).toMatch(
      /^key +tag:env +runs.*\nada +none +3 .*\nada +prod +1 .*\nbob +none +1 .*\ntotal +5 .*\$0.0001155\n$/,
    );
    const { by_group } = await json("audit", "report", "--by", "month,tag:team");
    expect(by_group.map((row) => [row.month, row["tag:team"], Number(row.totals.cost_pico_usd)])).toEqual([
      ["2030-05", null, 2 * RUN],
      ["2030-04", "red", RUN],
      ["2030-05", "blue", RUN],
      ["2030-05", "red", RUN],
    ]);
  });

  test("every command's filters keep the same rounds", async () => {
    const { json, runtime } = await placeWith(kind, HISTORY);
    for (const [flags, runIds] of [
      ["--user ann --project web --project none", "ad"],
      ["--tag team=red --tag team=blue --tag env=none", "bc"],
      ["--month 2030-05 --key ada --user none --user Zoë", "ce"],
    ]) {
      const filters = flags.split(" ");
      const lines = (await runtime("audit", "export", ...filters)).stdout.trimEnd().split("\n");
      expect([...new Set(lines.map((line) => JSON.parse(line).run_id))].join("")).toBe(runIds);
      const totals = [
        (await json("usage", ...filters)).total,
        (await json("audit", "verify", ...filters)).total,
        (await json("audit", "report", ...filters)).total.totals,
      ];
      expect(totals.map(({ cost_pico_usd }) => Number(cost_pico_usd))).toEqual(Array(3).fill(2 * RUN));
    }
  });

  test("a provider's cost and an adjustment are in every total, and an adjustment is no run or round", async () => {
    const { json, runtime } = await placeWith(kind, [...HISTORY.slice(0, 2), PROVIDED, CREDIT]);
    const adjustments = { entries: 1, pico_usd: "-3000000000" };
    const total = { runs: 2, rounds: 3, unpriced_rounds: 0, cost_pico_usd: "-2536900000", adjustments };
    const usage = await json("usage");
    expect(usage).toMatchObject({ total, rows: [{}, { runs: 0, rounds: 0, cost_pico_usd: "-3000000000" }, {}] });
    expect((await runtime("usage")).stdout).toMatch(/-\$0.0025369\n\nThe cost includes 1 adjustment, of -\$0.003 in/);
    expect((await runtime("usage", "--run", "adj_1")).stdout).toMatch(/^An adjustment of -\$0.003 for ada.*Outage/);

    const report = await json("audit", "report");
    expect(report.total.totals).toEqual(usage.total);
    expect(report.total.parts).toMatchObject({
      new_input: { count: 995, unpriced: 0, unsplit: 900, pico_usd: "4725000" },
      provider: { count: 1, pico_usd: "440000000" },
    });
    expect(Object.values(report.total.parts).reduce((sum, part) => sum + Number(part.pico_usd), 0)).toBe(463_100_000);
    expect(report.dearest_runs.map(({ run_id }) => run_id)).toEqual(["p", "a"]);
    for (const filters of [[], ["--run", "adj_1"], ["--run", "p"]]) {
      const { stdout, code } = await runtime("audit", "report", ...filters);
      expect([code, stdout.match(/="-[\d.]+%|NaN|unpriced|no such rounds/)]).toEqual([0, null]);
    }
  });

  test("the admin routes group and filter by user and project", async () => {
    const { server, services } = await serveOn(await placeWith(kind, [...HISTORY, CREDIT]));
    const adminAPIKey = await keyFor(services, "root", { admin: true });
    const { usage } = new OpenAI({ baseURL: `${server.url}/v1`, adminAPIKey, apiKey: "unused" }).admin.organization;
    const start_time = Date.parse("2030-04-30") / 1000;
    const results = async (route, query) =>
      (await usage[route]({ start_time, ...query })).data.flatMap(({ results }) => results);
    const group_by = ["user_id", "project_id", "service_tier"];
    expect(await results("completions", { group_by, project_ids: ["web"] })).toMatchObject([
      { user_id: "ann", project_id: "web", service_tier: "default", input_tokens: 200 },
      { user_id: "Zoë", project_id: "web", num_model_requests: 1 },
    ]);
    expect(await results("completions", { user_ids: ["Zoë"] })).toMatchObject([{ user_id: null, num_rounds: 2 }]);
    const costs = await results("costs", { group_by: ["project_id"], project_ids: ["web", "none"] });
    expect(costs.map(({ project_id, cost_pico_usd }) => [project_id, Number(cost_pico_usd)])).toEqual([
      ["web", RUN],
      ["web", RUN],
      [null, RUN],
      [null, RUN],
      ["web", -3_000_000_000],
    ]);
  });

  test("a key reads its own usage and budget, and no other's", async () => {
    const { server, services } = await serveOn(await placeWith(kind, [...HISTORY, CREDIT, PROVIDED]));
    const get = async (secret, query = "") => (await fetch(`${server.url}/v1/usage?${query}`, as(secret))).json();
    expect(await get("unused")).toMatchObject({ key: null, rows: [], budget: null });
    const ada = await keyFor(services, "ada", { budget_pico_usd: "5000000000", budget_period: "month" });
    const bob = await keyFor(services, "bob", { budget_tokens: 100 });
    // May has three worked runs, the provider's round and the credit.
    expect(await get(ada)).toMatchObject({
      ...{ key: "ada", since: "2030-05-01T00:00:00.000Z", total: { runs: 4, cost_pico_usd: "-2490700000" } },
      budget: {
        ...{ resets_at: "2030-06-01T00:00:00.000Z", spent_pico_usd: "-2490700000", left_pico_usd: "7490700000" },
        ...{ spent_tokens: 1705, left_tokens: null },
      },
    });
    expect((await get(ada, "since=2030-04&by=user&by=project&tag=team=red")).rows).toMatchObject([
      { user: "Zoë", project: "web", runs: 1 },
      { user: "ann", project: "web", runs: 1 },
    ]);
    expect(await get(bob, "by=key")).toMatchObject({
      ...{ since: null, rows: [{ key: "bob", runs: 1 }] },
      budget: { period: "total", resets_at: null, spent_tokens: 235, left_tokens: 0, left_pico_usd: null },
    });
    for (const query of ["key=ada", "by=team", "by=run", "by=tag:a'b", "month=2030-13", "tag=red", "timezone=Mars"])
      expect((await get(bob, query)).error.code).toBe("invalid_value");
    expect((await get("wrong")).error.code).toBe("invalid_api_key");
  });

  test("a rotated key has a new secret, and its budget, history and data", async () => {
    const place = await newPlace(kind);
    const { ask, client } = await serveOn(place);
    const old = await place.json("keys", "create", "ada", "--budget-usd", "3", "--admin");
    const { id, usage } = await ask({}, as(old.secret));
    const { secret, ...key } = await place.json("keys", "rotate", "ada");
    await expect(ask({}, as(old.secret))).rejects.toMatchObject({ status: 401 });
    expect(await client.responses.retrieve(id, undefined, as(secret))).toMatchObject({ id });
    expect({ ...key, secret: old.secret }).toEqual({ ...old, hint: secret.slice(-4) });
    expect(await place.json("keys", "list")).toMatchObject([{ spent_pico_usd: usage.cost_pico_usd }]);
    expect(await place.runtime("keys", "rotate", "eve")).toEqual(oneLine(/no key named "eve"/));
    await place.runtime("keys", "revoke", "ada");
    expect(await place.runtime("keys", "rotate", "ada")).toEqual(oneLine(/has been revoked/));
  });
});

test("a mistaken group or filter is named", async () => {
  const { runtime } = await placeWith("sqlite", HISTORY);
  for (const [flags, problem] of [
    ["--by key,team", /grouped by "team".*tag:NAME/],
    ["--by tag:taem", /No entry has the tag "taem".*api.tags/],
    ["--tag taem=red", /No entry has the tag "taem"/],
    ["--tag red", /NAME=VALUE/],
    ["--month 2030-5", /is no month/],
    ["--month 2030-05 --since 2030-04", /either --month/],
  ])
    expect(await runtime("usage", ...flags.split(" "))).toEqual(oneLine(problem));
});
