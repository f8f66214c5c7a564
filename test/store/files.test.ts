import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Files } from "../../src/store/files.ts";
import { openDatabase } from "../../src/store/open.ts";

test("a file that expires after it was found is not given as an empty one", async () => {
  const database = await openDatabase(mkdtempSync(join(process.env.RUNTIME_DATA_DIR, "files-")));
  onTestFinished(() => database.close());
  let nowMs = 0;
  const files = new Files(database, "", () => nowMs);
  const file = await files.add({ id: "f", name: "a", purpose: "user_data", container_id: null }, Buffer.from("a"), 10);
  expect(await files.contentOf(file)).toEqual(Uint8Array.of(97));
  nowMs = 10;
  await expect(files.contentOf(file)).rejects.toMatchObject({ code: "not_found" });
});
