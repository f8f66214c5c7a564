import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readExport } from "../../src/audit/read-export.ts";
import { FIELDS } from "../../src/store/entry.ts";
import { temporaryFolder } from "../support/files.ts";

const ROW = `${FIELDS.map(() => 1)}\n`;

async function entriesIn(rows) {
  const path = join(temporaryFolder(), "export.csv");
  writeFileSync(path, `${FIELDS}\n${rows}`);
  const entries = [];
  for await (const page of readExport(path)) entries.push(...page);
  return entries;
}

test("rows are read across pages and chunks", async () => {
  expect(await entriesIn(ROW.repeat(1001))).toHaveLength(1001);
});

test.each([
  ["a quote that is out of place", `${ROW.repeat(1000)}5,6"\n`, /Invalid Opening Quote.* line 1002/],
  ["a quote that is never closed", `1,"2\n${ROW}`, /Quote Not Closed/],
  ["a quote that is open for a megabyte", `1,"2\n${ROW.repeat(2 ** 14)}`, /Max Record Size/],
  ["a cell too many", `${ROW}7,${ROW}`, /expect 56, got 57 on line 3/],
])("%s is refused", (_, rows, message) => expect(entriesIn(rows)).rejects.toThrow(message));
