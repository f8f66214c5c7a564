import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Approvals } from "../../src/store/approvals.ts";
import { statement } from "../../src/store/database.ts";
import { Lists } from "../../src/store/history/lists.ts";
import { KeyStorage } from "../../src/store/history/storage.ts";
import { Lease } from "../../src/store/lease.ts";
import { openDatabase } from "../../src/store/open.ts";
import { oneLine } from "../support/cli.ts";
import { answers, serveScript } from "../support/scripted.ts";
import { hasPostgres, query } from "../support/servers/postgres.ts";
import { newPlace } from "../support/store/databases.ts";
import { as } from "../support/store/keys.ts";
import { commandsOn } from "../support/store/ledger.ts";
import { fillLedger, workedRun, writerOn } from "../support/store/rounds.ts";
import { OLD, OLD_HEAD, oldFile, oldFolder } from "../support/store/version-1.ts";

describe.skipIf(!hasPostgres)("runtime move", () => {
  test("a folder of version 1 is served from PostgreSQL as it was, and its chain goes on there", async () => {
    const { runtime, json, settings } = await newPlace("postgres");
    expect(await json("move", "--data-dir", oldFolder())).toMatchObject({
      ok: true,
      moved: { ledger: 8, keys: 2, responses: 4, conversations: 1, files: 1 },
    });
    expect((await runtime("audit", "export")).stdout).toBe(readFileSync(oldFile("export.jsonl"), "utf8"));
    expect(await json("keys", "list")).toMatchObject([
      { name: "ada", spent_tokens: 518, spent_pico_usd: "68775000" },
      { name: "bob", revoked_at: expect.any(String) },
    ]);

    const { server, ask, lastPrompt } = await serveScript([answers("Hi.")], settings);
    const get = (path) => fetch(server.url + path, as(OLD.secret));
    for (const [path, reply] of Object.entries(OLD.replies)) expect(await (await get(path)).text()).toBe(reply);
    expect([...new Uint8Array(await (await get(`/v1/files/${OLD.file}/content`)).arrayBuffer())]).toEqual([
      0, 255, 1, 92,
    ]);
    const keys = (await json("keys", "limit", "ada", "--budget-usd", "none")).map(({ name }) => name);
    await ask({ previous_response_id: OLD.response, input: "And now?" }, as(OLD.secret));
    expect([keys, lastPrompt()]).toEqual([["ada"], expect.stringMatching(/123 \* 456.*Who are you.*And now/s)]);
    const { type, encrypted_content } = OLD.sealed;
    await ask(
      {
        input: [
          { type, encrypted_content },
          { role: "user", content: "Hi" },
        ],
      },
      as(OLD.secret),
    );
    expect(await json("audit", "verify", "--head", OLD_HEAD)).toMatchObject({ ok: true, chains: [{ sequence: 10 }] });
    await server.close();
    expect(await runtime("move", "--data-dir", oldFolder())).toEqual(oneLine(/already has rows.*empty database/));
  });

  test("lists, long text, used approvals and each key's storage are there too", async () => {
    const [source, target] = [await newPlace("sqlite"), await newPlace("postgres")];
    const values = [{ text: "long ".repeat(200_000) }, { container_id: "cntr_1" }];
    const claim = (database) => new Approvals(database, new Lease(database)).claim("ada", "mcpr_1", "call");
    const storage = (database) => new KeyStorage(database, "ada", 1).read();
    const here = await source.open();
    await new Lists(here, "ada", () => 0).put("a", values, { lifetimeMs: 9 });
    await (await claim(here)).claim.settle({ id: "mcp_1", status: "completed" });
    expect(await target.json("move", "--data-dir", source.settings.dataDir)).toMatchObject({ moved: { holds: 1 } });

    const there = await target.open();
    const lists = new Lists(there, "ada", () => 0);
    expect(await lists.read(await lists.find("a"), () => {})).toEqual(values);
    expect(await claim(there)).toEqual({ kind: "used", made: { id: "mcp_1", status: "completed" } });
    expect(await storage(there)).toEqual(await storage(here));
  });

  test("a ledger of several pages gives the same export there", async () => {
    const [source, target] = [await newPlace("sqlite"), await newPlace("postgres")];
    const { dataDir } = source.settings;
    const given = (run) => ({ run_id: `r${run}`, key: run % 2 ? "ada" : null, model: '\x1b\n\\"é😀\u2028/' });
    await fillLedger(dataDir, Array.from({ length: 300 }, (_, run) => workedRun(given(run))).flat());
    expect((await target.runtime("move", "--data-dir", dataDir)).stdout).toMatch(/entries 600,.*same head/s);
    const [here, there] = await Promise.all([source, target].map(({ runtime }) => runtime("audit", "export")));
    expect(there).toEqual(here);
  });

  test("nothing is moved while either side is in use, or if any of it fails", async () => {
    const { runtime, open, url } = await newPlace("postgres");
    const dataDir = oldFolder();
    const move = () => runtime("move", "--data-dir", dataDir);
    expect(await commandsOn(dataDir).runtime("move")).toEqual(oneLine(/no database to move to.*--database-url/));
    for (const [opening, refusal] of [
      [() => openDatabase(dataDir), /A process is using .*runtime.sqlite/],
      [open, /A server is using postgres:/],
    ]) {
      const { database } = await writerOn(await opening());
      expect(await move().finally(() => database.close())).toEqual(oneLine(refusal));
    }
    const source = await openDatabase(dataDir);
    await source.write(
      ["drop trigger ledger_no_update", "update ledger set round = 1e10 where sequence = 7"].map((sql) =>
        statement(sql),
      ),
    );
    await source.close();
    expect(await move()).toEqual(oneLine(/out of range/));
    expect(await query(url, "select from keys union all select from ledger")).toEqual([]);
  });
});
