/** The store of lists, whichever database it is in. */
import { expect, test } from "vitest";
import { toUserPath } from "../../src/api/containers/paths.ts";
import { Conversations } from "../../src/store/conversations.ts";
import { readContent, writeContent } from "../../src/store/file-content.ts";
import { Files } from "../../src/store/files.ts";
import { Lists } from "../../src/store/history/lists.ts";
import { sweepHistory } from "../../src/store/history/removal.ts";
import { readCurrent, readPage } from "../../src/store/history/scan.ts";
import { KeyStorage } from "../../src/store/history/storage.ts";
import { Lease } from "../../src/store/lease.ts";
import { Responses } from "../../src/store/responses.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { countRows, FREE, leftOver } from "../support/store/history.ts";

const FOR_A_WHILE = { lifetimeMs: 100 };
const numbers = (first, end) => Array.from({ length: end - first }, (_, index) => ({ n: first + index }));
const usedBy = async (database, key) => (await new KeyStorage(database, key, 1).read()).usedBytes;
const read = async (lists, name) => lists.read(await lists.find(name), FREE);

onBoth((kind) => {
  const opened = async () => (await newPlace(kind)).open();

  test("lists share their values and prefixes within a key, and each row is counted once", async () => {
    const database = await opened();
    const [ada, bob] = ["ada", "bob"].map((owner) => new Lists(database, owner, () => 0));
    const [a, b] = [{ text: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaa" }, { text: "bbbbbbbbbbbbbbbbbbbbbbbbbbbbb" }];
    await ada.put("one", [a, b], { ...FOR_A_WHILE, note: 12 });
    await ada.put("two", [a, b, a], FOR_A_WHILE);
    await ada.put("three", [b], { ...FOR_A_WHILE, after: await ada.find("one") });
    await bob.put("one", [a], FOR_A_WHILE);
    // Two values of 40 bytes, four links, and three lists, of which one has a note of 2 bytes.
    expect([await usedBy(database, "ada"), await usedBy(database, "bob")]).toEqual([9 * 256 + 82, 3 * 256 + 40]);
    expect([(await ada.find("one")).note, await bob.find("two")]).toEqual([12, undefined]);
    expect(await ada.readSingles(["two", "three", "four"], FREE)).toEqual(
      new Map(Object.entries({ two: a, three: b })),
    );

    await ada.delete("one");
    await ada.delete("two");
    expect([await read(ada, "three"), await read(bob, "one")]).toEqual([[a, b, b], [a]]);
    await sweepHistory(database, 100);
    expect([await leftOver(database), await usedBy(database, "ada")]).toEqual([{}, 0]);
  });

  test("a long list adds only what is new, and its tail goes with it", async () => {
    const database = await opened();
    const lists = new Lists(database, "", () => 0);
    await lists.put("first", numbers(0, 1100), FOR_A_WHILE);
    await lists.put("fork", [...numbers(0, 300), ...numbers(2000, 2010)], FOR_A_WHILE);
    expect([await read(lists, "first"), await countRows(database, "links")]).toEqual([numbers(0, 1100), 1110]);
    await lists.delete("first");
    expect(await leftOver(database)).toEqual({ stored_values: 310, links: 310, lists: 1 });
  });

  test("a list is read from its latest compaction, and its size is told before any of it is loaded", async () => {
    const lists = new Lists(await opened(), "", () => 0);
    const compaction = (n) => ({ type: "compaction", n });
    await lists.put("a", [compaction(1), { n: 1 }, compaction(2), { n: 2 }], FOR_A_WHILE);
    const told = [];
    expect(await lists.read(await lists.find("a"), (bytes) => told.push(bytes))).toEqual([compaction(2), { n: 2 }]);
    // Four parts and two, at 16 bytes each.
    expect(told).toEqual([96]);
  });

  test("two processes that write and delete overlapping lists lose nothing, and leave nothing", async () => {
    const place = await newPlace(kind);
    const databases = [await place.open(), await place.open()];
    const work = async (_, client) => {
      const lists = new Lists(databases[client % 2], "ada", () => 0);
      for (let turn = 0; turn < 8; turn += 1) {
        const values = [...numbers(0, (7 * turn + 5 * client) % 30), { client: client % 3 }];
        await lists.put(`${client}`, values, FOR_A_WHILE);
        expect(await read(lists, `${client}`)).toEqual(values);
        if (turn % 2 === 1) await lists.delete(`${client}`);
      }
    };
    await Promise.all(Array.from({ length: 6 }, work));
    expect([await leftOver(databases[0]), await usedBy(databases[0], "ada")]).toEqual([{}, 0]);
  });

  test("a conversation is paged in both orders across scans, and a page of large items ends early", async () => {
    const database = await opened();
    const conversations = new Conversations(database, "");
    const items = numbers(0, 300).map(({ n }) => ({ id: `i${n}`, text: n < 298 ? "" : `${n}`.repeat(2 ** 20) }));
    await conversations.create({ id: "c", createdMs: 0, metadata: {} }, items);
    const mark = await conversations.find("c");
    const page = async (order, after) => {
      const found = await readPage(database, conversations.scan(mark), { order, after, limit: 3 }, FREE);
      return found && `${found.data.map(({ id }) => id)}${found.hasMore ? "…" : ""}`;
    };
    const asked = [
      ["asc"],
      ["asc", "i170"],
      ["asc", "i296"],
      ["asc", "i298"],
      ["desc"],
      ["desc", "i173"],
      ["desc", "i3"],
      ["desc", "x"],
      ["asc", "x"],
    ];
    expect(await Promise.all(asked.map((query) => page(...query)))).toEqual([
      ...["i0,i1,i2…", "i171,i172,i173…", "i297,i298…", "i299"],
      ...["i299…", "i172,i171,i170…", "i2,i1,i0", undefined, undefined],
    ]);
    await conversations.delete("c");
    expect([await leftOver(database), await usedBy(database, "")]).toEqual([{}, 0]);
  });

  test("a long value, body or stream comes back whole from its pieces, and they go with it", async () => {
    const database = await opened();
    const store = {
      database,
      lease: new Lease(database),
      nowMs: () => 0,
      retentionMs: 9,
      running: new Set(),
      lost: new Set(),
    };
    const responses = new Responses(store, "");
    // In one of the two, a piece would end inside a character.
    const [body, item] = ["a", "ab"].map((id) => ({ id, text: "😀".repeat(300_000) }));
    await responses.begin(body, [item], { head: null });
    await responses.end(body, [], [item], async () => []);
    const told = [];
    const budget = (bytes) => told.push(bytes);
    const found = [
      (await responses.find("a", budget)).body,
      await responses.events("a", budget),
      (await responses.findItems(["ab"])).get("ab"),
    ];
    expect(JSON.stringify(found) === JSON.stringify([body, [item], item])).toBe(true);
    expect(told).toEqual([1_200_020, 1_200_023]);
    await responses.delete("a");
    expect([await leftOver(database), await usedBy(database, "")]).toEqual([{}, 0]);
  });

  test("a file is held for as long as a list or a conversation names it", async () => {
    const database = await opened();
    const [lists, conversations] = [new Lists(database, "", () => 0), new Conversations(database, "")];
    const item = { id: "m", content: [{ file_id: "f" }, { file_id: "f".repeat(65) }] };
    await lists.put("a", [item], FOR_A_WHILE);
    await lists.put("b", [item, {}], FOR_A_WHILE);
    await conversations.create({ id: "c", createdMs: 0, metadata: {} }, [item]);
    const holds = [await countRows(database, "holds")];
    for (const release of [() => lists.delete("a"), () => conversations.deleteItem("c", "m"), () => lists.delete("b")])
      holds.push(await release().then(() => countRows(database, "holds")));
    expect(holds).toEqual([2, 2, 1, 0]);
  });

  test("each file that an item names or a container has is counted, and a deleted one leaves all its containers", async () => {
    const database = await opened();
    const [conversations, files] = [new Conversations(database, "ada"), new Files(database, "bob", () => 0)];
    const item = { id: "m", content: [{ file_id: "f" }, { file_id: "gg" }] };
    await conversations.create({ id: "c", createdMs: 0, metadata: {} }, [item]);
    // The conversation with "{}", a value of 56 bytes, the item "m", and holds on "f" and "gg".
    expect(await usedBy(database, "ada")).toBe(5 * 256 + 2 + 56 + 1 + 3);

    const file = await files.add({ id: "f", name: "abc", purpose: "", container_id: null }, new Uint8Array(), 9);
    const times = { created_ms: 0, active_ms: 0, expires_ms: 9, idle_ms: null };
    for (const id of ["one", "two", "two"]) {
      await files.containers.put({ id, name: "", ...times, revision: null, tools: "[]" });
      await files.containers.changeFiles(id, [toUserPath("abc", "f")]);
    }
    // The file, two containers, and "abc" in each.
    expect(await usedBy(database, "bob")).toBe(5 * 256 + 6);
    await files.delete(file);
    for (const id of ["one", "two"]) {
      expect(await files.containers.listFiles(id)).toMatchObject([{ file_id: null, is_removed: 1, source: "user" }]);
      await files.deleteContainer(id);
    }
    await conversations.delete("c");
    expect([await usedBy(database, "ada"), await usedBy(database, "bob")]).toEqual([0, 0]);
  });

  test("a large addition to a conversation shows only with its last write, and is swept if that never comes", async () => {
    const database = await opened();
    const conversations = new Conversations(database, "", () => 0);
    const items = numbers(0, 251).map(({ n }) => ({ id: `i${n}` }));
    const count = async () =>
      (await readCurrent(database, conversations.scan(await conversations.find("c")), FREE)).length;
    await conversations.create({ id: "c", createdMs: 0, metadata: {} }, []);
    await conversations.stage("c", items);
    const retry = await conversations.stage("c", items);
    await conversations.append("c", [{ id: "small" }]);
    await sweepHistory(database, 0);
    expect([await count(), await conversations.findItem("c", "i0", FREE)]).toEqual([1, undefined]);
    expect(await conversations.deleteItem("c", "i0")).toBe(false);

    // A reader that began before the last write sees none of it.
    const scan = conversations.scan(await conversations.find("c"));
    const seen = [...(await scan.next()).value];
    await database.write(retry);
    for await (const page of scan) seen.push(...page);
    expect([seen.length, await count()]).toEqual([1, 252]);
    await sweepHistory(database, 3_600_000);
    expect([await count(), await countRows(database, "conversation_items")]).toEqual([252, 252]);
  });

  test("a file's parts come back whole, or not at all", async () => {
    const database = await opened();
    await new Files(database, "", () => 0).add(
      { id: "f", name: "f", purpose: "", container_id: null },
      new Uint8Array(),
      9,
    );
    const bytes = Buffer.alloc(2 ** 21 + 5, "abcdefg");
    await writeContent(database, "f", bytes);
    expect(bytes.equals(await readContent(database, "f", bytes.length))).toBe(true);
    expect(await readContent(database, "f", bytes.length + 1)).toBeUndefined();
  });
});
