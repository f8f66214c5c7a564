/**
 * The fixtures are what the release with entry version 2 left when its two servers were killed with two rounds open:
 * one ran the `demo` model, and one a chat upstream. `facts.json` and the exports are what that release then printed.
 */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, serveScript } from "../support/scripted.ts";
import { hasPostgres, query } from "../support/servers/postgres.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { as } from "../support/store/keys.ts";
import { entriesOf } from "../support/store/ledger.ts";
import { PRICE } from "../support/store/rounds.ts";

const FOLDERS = { sqlite: "version-2", postgres: "postgres-1" };
const fixture = (kind, name) => packagePath(`test/store/fixtures/${FOLDERS[kind]}/${name}`);
const unpack = (kind, name) => gunzipSync(readFileSync(fixture(kind, `${name}.gz`)));
const readFacts = (kind) => JSON.parse(readFileSync(fixture(kind, "facts.json"), "utf8"));

function unpackFolder(folder) {
  for (const name of ["runtime.sqlite", "runtime.sqlite-wal"])
    writeFileSync(join(folder, name), unpack("sqlite", name));
  return folder;
}

/** The place must hold what the release of the fixture `kind` held, and go on from there. */
async function checkCarriedOver(kind, { runtime, json, settings }) {
  const { secret, noted, settled, spent, replies } = readFacts(kind);
  expect((await runtime("audit", "export")).stdout).toBe(readFileSync(fixture(kind, "export.jsonl"), "utf8"));
  expect(await json("audit", "verify", "--head", noted.head)).toMatchObject({
    ...{ ok: true, entries: noted.entries + 2, head: { hash: settled.head }, total: settled.total },
  });
  expect(await json("keys", "list")).toMatchObject([
    { name: "ada", budget_pico_usd: "5000000000000", budget_tokens: 100_000, ...spent },
    { name: "bob", revoked_at: expect.any(String) },
  ]);

  const { server, services, ask } = await serveScript([answers("Hi.")], { ...settings, prices: () => PRICE });
  for (const [path, reply] of Object.entries(replies))
    expect(await (await fetch(server.url + path, as(secret))).text()).toBe(reply);
  const { id, usage } = await ask({ user: "ann" }, as(secret));
  const added = (await entriesOf(services)).find(({ run_id }) => run_id === id);
  expect(added).toMatchObject({ version: 3, end_user: "ann" });
  expect(settled.head.split(",")).toContain(added.previous_hash);
  const both = join(temporaryFolder(), "both.csv");
  await runtime("audit", "export", "--output", both);
  for (const file of [[], [both]])
    expect(await json("audit", "verify", ...file, "--head", settled.head)).toMatchObject({
      ...{
        verdict: file.length > 0 ? "unproved" : "consistent",
        entries: settled.entries + 1,
        vouched_by_head: settled.entries,
      },
    });

  await runtime("keys", "limit", "ada", "--budget-tokens", String(spent.spent_tokens + usage.total_tokens));
  await expect(ask({}, as(secret))).rejects.toMatchObject({ status: 429, code: "budget_exceeded" });
}

onBoth((kind) => {
  test("the release's database opens whole, with its open rounds and budgets, and its chain goes on", async () => {
    const place = await newPlace(kind);
    if (kind === "sqlite") unpackFolder(place.settings.dataDir);
    else {
      await query(place.url, unpack(kind, "dump.sql").toString());
      // As if the dead servers' leases had run out, whatever this machine's clock says.
      await query(place.url, "update leases set renewed_at = '2020-01-01', term = '0'");
    }
    await checkCarriedOver(kind, place);
  });
});

test.skipIf(!hasPostgres)("the release's folder moves to PostgreSQL, and goes on there", async () => {
  const place = await newPlace("postgres");
  expect(await place.json("move", "--data-dir", unpackFolder(temporaryFolder()))).toMatchObject({ ok: true });
  await checkCarriedOver("sqlite", place);
});

test.each(Object.keys(FOLDERS))("the release's exports from %s verify against its head", async (kind) => {
  const { json } = await newPlace("sqlite");
  const { entries, head, total } = readFacts(kind).settled;
  for (const name of ["export.jsonl", "export.csv"])
    expect(await json("audit", "verify", fixture(kind, name), "--head", head)).toMatchObject({
      ok: true,
      entries,
      total,
    });
});
