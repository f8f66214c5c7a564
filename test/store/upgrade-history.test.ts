/** What the fixtures of earlier releases lack: a deleted link of a chain, a chain in a conversation, and a key that has stored much. */
import { expect, test } from "vitest";
import { Conversations } from "../../src/store/conversations.ts";
import { statement } from "../../src/store/database.ts";
import { readCurrent, scanLinks } from "../../src/store/history/scan.ts";
import { Keys } from "../../src/store/keys.ts";
import { Lease } from "../../src/store/lease.ts";
import { sqlitePath } from "../../src/store/open.ts";
import { POSTGRES_V1 } from "../../src/store/postgres/version-1.ts";
import { Responses } from "../../src/store/responses.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { VERSION_1 } from "../../src/store/sqlite/version-1.ts";
import { VERSION_2 } from "../../src/store/sqlite/version-2.ts";
import { query } from "../support/servers/postgres.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { countRows, FREE } from "../support/store/history.ts";

const MIGRATIONS = "create table migrations (version integer primary key)";
const ROWS = [
  "insert into keys values ('ada', 'a', '', 0, '', null, '{}'), ('bob', 'b', '', 0, '', null, '{}')",
  // Only its size is read here.
  `insert into files values ('big', 'ada', '', '', null, ${600 * 2 ** 20}, 0, 9, null)`,
  "insert into conversations values ('c', 'ada', 0, '{}')",
  `insert into responses (id, owner, expires_ms, previous_id, conversation_id, conversation_end, body) values
    ('first', 'ada', 0, null, 'c', 1, null), ('empty', 'ada', 0, 'first', null, null, null),
    ('last', 'ada', 9, 'empty', null, null, '{"id":"last"}')`,
  `insert into items (id, owner, response_id, conversation_id, is_output, body) values
    ('a', 'ada', null, 'c', 0, '{"id":"a","content":[{"file_id":"big"}]}'), ('b', 'ada', 'first', null, 0, '{"id":"b"}'),
    ('c', 'ada', 'first', null, 1, '{"id":"c"}'), ('d', 'ada', 'last', null, 0, '{"id":"d"}')`,
];

onBoth((kind) => {
  test("an earlier release's chains keep their items, their conversation and their files", async () => {
    const place = await newPlace(kind);
    if (kind === "postgres") {
      const steps = ["create schema runtime", MIGRATIONS, "insert into migrations values (1)", ...POSTGRES_V1, ...ROWS];
      await query(place.url, steps.join(";"));
    } else {
      const old = await openSqlite(sqlitePath(place.settings.dataDir));
      const steps = [MIGRATIONS, "insert into migrations values (1), (2)", ...VERSION_1, ...VERSION_2, ...ROWS];
      await old.write(steps.map((sql) => statement(sql))).finally(() => old.close());
    }
    const database = await place.open();
    const store = { database, lease: new Lease(database), nowMs: () => 1, running: new Set(), lost: new Set() };
    const responses = new Responses(store, "ada");
    await responses.sweep();
    const { head, conversation } = (await responses.findHeading("last")).history;
    const ids = async (scan) => (await readCurrent(database, scan, FREE)).map(({ id }) => id).join("");
    const conversations = new Conversations(database, "ada");
    await conversations.append("c", [{ id: "later" }]);
    expect([await ids(conversations.scan(conversation)), await ids(scanLinks(database, head))]).toEqual(["a", "bcd"]);
    expect([await countRows(database, "responses"), await countRows(database, "holds")]).toEqual([1, 1]);
    // Twice 600 MB and a little, rounded up.
    expect((await new Keys(database).list()).map(({ storage_mb }) => storage_mb)).toEqual([1201, null]);
  });
});
