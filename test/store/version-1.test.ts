import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { answers, serveScript } from "../support/scripted.ts";
import { commandsOn } from "../support/store/ledger.ts";
import { fillLedger, workedRun } from "../support/store/rounds.ts";
import { OLD, OLD_HEAD, oldFile, oldFolder } from "../support/store/version-1.ts";

test("a folder of version 1 gives the export that its own release gave, and its chain goes on", async () => {
  const { dataDir, runtime, json } = commandsOn(oldFolder());
  expect((await runtime("audit", "export")).stdout).toBe(readFileSync(oldFile("export.jsonl"), "utf8"));
  await fillLedger(dataDir, workedRun({ key: "ada" }));
  await runtime("audit", "export", "--output", join(dataDir, "both.csv"));
  for (const file of [[], [join(dataDir, "both.csv")]])
    expect(await json("audit", "verify", ...file, "--head", OLD_HEAD)).toMatchObject({
      ...{ fault: null, entries: 10, vouched_by_head: 7 },
    });
  // The old release listed 518 tokens and $0.000068775.
  expect((await json("keys", "list"))[0]).toMatchObject({ spent_tokens: 518 + 235, spent_pico_usd: "91875000" });
});

test.each(["export.jsonl", "export.csv"])("%s of version 1 verifies against its head", async (name) => {
  const { json } = commandsOn(oldFolder());
  expect(await json("audit", "verify", oldFile(name), "--head", OLD_HEAD)).toMatchObject({
    fault: null,
    entries: 8,
    vouched_by_head: 7,
  });
});

test("what version 1 stored is served as it was", async () => {
  const { server } = await serveScript([answers("Hi.")], { dataDir: oldFolder() });
  const headers = { authorization: `Bearer ${OLD.secret}` };
  for (const [path, reply] of Object.entries(OLD.replies))
    expect(await (await fetch(server.url + path, { headers })).text()).toBe(reply);
});
