import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { oneLine, runBuilt } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, serveScript } from "../support/scripted.ts";
import { hasPostgres } from "../support/servers/postgres.ts";
import { slowTest } from "../support/slow.ts";
import { newPlace } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { commandsOn, ledgerOf } from "../support/store/ledger.ts";
import { enter, opening, round, workedRun, writerOn } from "../support/store/rounds.ts";
import { OLD_HEAD, oldFolder } from "../support/store/version-1.ts";

const newPath = (name = "backup.sqlite") => join(temporaryFolder(), name);
const serve = (options) => serveScript([answers("Hi.")], options);

function withFile(path, use) {
  const database = new DatabaseSync(path);
  try {
    return use(database);
  } finally {
    database.close();
  }
}

test("a backup has the entries that a plain copy of the file loses, and is served again once restored", async () => {
  const { runtime, json, dataDir } = await ledgerOf(workedRun());
  const { ask, services } = await serve({ dataDir });
  const secret = await keyFor(services, "ada", { budget_tokens: 100_000 });
  const { id } = await ask({}, as(secret));
  const { head } = await json("audit", "verify");
  await ask({}, as(secret));

  const copy = commandsOn(temporaryFolder());
  // Another process copies it: closing the file here would drop this process's locks on it.
  const copying = "fs.copyFileSync(...process.argv.slice(1))";
  execFileSync(process.execPath, ["-e", copying, ...[dataDir, copy.dataDir].map((at) => join(at, "runtime.sqlite"))]);
  const lossy = await copy.json("audit", "verify");
  expect([lossy.ok, lossy.entries < 4]).toEqual([true, true]);

  const file = newPath();
  expect((await runtime("backup", file)).stdout).toMatch(/entries 4, open rounds 0, keys 1, responses 2/);
  expect(readdirSync(join(file, ".."))).toEqual(["backup.sqlite"]);
  if (process.platform !== "win32") expect(statSync(file).mode & 0o777).toBe(0o600);
  const restored = commandsOn(newPath("new"));
  expect(await restored.json("restore", file)).toMatchObject({ counts: { entries: 4 } });
  expect(readdirSync(restored.dataDir)).toEqual(["runtime.sqlite"]);
  expect(await restored.json("keys", "list")).toEqual(await json("keys", "list"));
  await (await serve({ dataDir: restored.dataDir })).ask({ previous_response_id: id }, as(secret));
  expect(await restored.json("audit", "verify", "--head", head.hash)).toMatchObject({ ok: true, entries: 5 });
});

slowTest("a backup made under load has every round that had ended, and a round that was open is entered", async () => {
  const source = await newPlace("sqlite");
  const writer = await writerOn(await source.open());
  await writer.ledger.open(opening(round({ run_id: "open", outcome: "interrupted", input_tokens: 7 })));
  let [runs, isDone] = [0, false];
  const write = async () => {
    await enter(writer, workedRun({ run_id: `r${runs}`, key: "ada" }));
    runs += 1;
  };
  await write();
  const [file, ended] = [newPath(), 2 * runs];
  const backup = runBuilt(["backup", file, "--json", "--data-dir", source.settings.dataDir]);
  void backup.finally(() => (isDone = true));
  while (!isDone) await write();
  const { counts, head } = JSON.parse((await backup).stdout);
  expect(counts.entries).toBeGreaterThanOrEqual(ended);
  expect(await source.json("audit", "verify", "--head", head.hash)).toMatchObject({ ok: true, entries: 2 * runs });

  const restored = commandsOn(temporaryFolder());
  expect((await restored.runtime("restore", file)).code).toBe(0);
  expect((await restored.json("usage")).total.rounds).toBe(counts.entries + counts.open_rounds);
  expect((await restored.json("usage", "--run", "open")).rounds).toMatchObject([{ outcome: "interrupted" }]);
});

test("a folder of an earlier format is backed up as it is, so that an upgrade can be undone", async () => {
  const [old, file] = [commandsOn(oldFolder()), newPath()];
  expect(await old.json("backup", file)).toMatchObject({ head: { hash: OLD_HEAD } });
  for (const path of [file, join(old.dataDir, "runtime.sqlite")])
    expect(withFile(path, (database) => database.prepare("select * from migrations").all())).toHaveLength(1);
  expect(await commandsOn(temporaryFolder()).json("restore", file)).toMatchObject({ head: { hash: OLD_HEAD } });
});

test("nothing is overwritten, and a file that is damaged or altered is not restored", async () => {
  const { runtime, dataDir } = await ledgerOf(workedRun());
  const [file, empty] = [newPath(), commandsOn(temporaryFolder())];
  await runtime("backup", file);
  for (const taken of [file, join(dataDir, "runtime.sqlite"), dataDir])
    expect(await runtime("backup", taken)).toEqual(oneLine(/exists already/));
  expect(await runtime("backup", join(newPath(), "a"))).toEqual(oneLine(/There is no folder/));
  expect(await empty.runtime("backup", newPath())).toEqual(oneLine(/There is no database/));
  expect(await runtime("restore", file)).toEqual(oneLine(/runtime.sqlite exists/));
  const withLog = commandsOn(temporaryFolder());
  writeFileSync(join(withLog.dataDir, "runtime.sqlite-wal"), "");
  expect(await withLog.runtime("restore", file)).toEqual(oneLine(/runtime.sqlite-wal exists/));

  const bad = newPath();
  const whole = readFileSync(file);
  for (const [content, problem] of [
    ["", /it has no ledger/],
    ['{"sequence":1}\n'.repeat(99), /not a database/],
    [whole.subarray(0, whole.length / 2), /malformed/],
  ]) {
    writeFileSync(bad, content);
    expect(await empty.runtime("restore", bad)).toEqual(oneLine(problem));
  }
  copyFileSync(file, bad);
  withFile(bad, (database) => database.exec("drop trigger ledger_no_update; update ledger set model = 'other'"));
  expect(await empty.runtime("restore", bad)).toEqual(oneLine(/Nothing was restored.*at entry 1/));
  expect(readdirSync(empty.dataDir)).toEqual([]);
});

test.skipIf(!hasPostgres)("on PostgreSQL both commands name the programs to use, and those work", async () => {
  const [source, target, file] = [await newPlace("postgres"), await newPlace("postgres"), newPath()];
  const { ask, services } = await serve(source.settings);
  const secret = await keyFor(services, "ada", { budget_tokens: 100_000 });
  const { id } = await ask({}, as(secret));
  for (const [place, command] of [
    [source, "backup"],
    [target, "restore"],
  ]) {
    const [program, ...words] = /`(pg_.*?)`/.exec((await place.runtime(command, file)).stderr)[1].split(" ");
    const args = words.map((word) => ({ FILE: file, URL: place.url })[word] ?? word);
    execFileSync(join(process.env.TEST_POSTGRES, program), args);
  }
  expect(await target.json("keys", "list")).toEqual(await source.json("keys", "list"));
  await (await serve(target.settings)).ask({ previous_response_id: id }, as(secret));
  const { head } = await source.json("audit", "verify");
  expect(await target.json("audit", "verify", "--head", head.hash)).toMatchObject({ ok: true, entries: 2 });
});
