import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FIELDS } from "../../src/store/entry.ts";
import { csvRows } from "../../src/usage/audit/export-rows.ts";
import { readExport } from "../../src/usage/audit/read-export.ts";

async function all(pages) {
  const rows = [];
  for await (const page of pages) rows.push(...page);
  return rows;
}

function byParser(text) {
  try {
    const record_delimiter = ["\r\n", "\n", "\r"];
    return parse(text, { record_delimiter, relax_column_count: true, skip_records_with_empty_values: true });
  } catch {
    return "refused";
  }
}

test("wherever a CSV file's chunks end, it has the rows that a strict parser finds in the whole, or is refused too", () => {
  const chunk = fc.string({ unit: fc.constantFrom(...'ab1é ,,,\n\n\r"', ',"a\n,""b",', ',"",'), maxLength: 8 });
  return fc.assert(
    fc.asyncProperty(fc.array(chunk, { maxLength: 6 }), async (chunks) => {
      expect(await all(csvRows(chunks)).catch(() => "refused")).toEqual(byParser(chunks.join("")));
    }),
  );
});

test.each([
  ["out of place", ['a,b\n1,"2"\n', '3,4\n5,6"\n7,8"\n'], /begins 5,6"\?7,8"\? has a quote that is out of place/],
  ["never closed", ['a,b\n1,"2\n', "3,4\n"], /begins 1,"2\?3,4\? has a quote/],
  ["open for a megabyte", ['a,b\n1,"2\n', "3,4\n".repeat(2 ** 18)], /begins 1,"2.* far too long/],
])("a quote that is %s is refused with its line", (_, chunks, message) =>
  expect(all(csvRows(chunks))).rejects.toThrow(message),
);

test("a row with a cell too many is refused", async () => {
  const path = join(process.env.RUNTIME_DATA_DIR, "cell-too-many.csv");
  writeFileSync(path, `${FIELDS}\n${FIELDS.map(() => 1)},7\n`);
  await expect(all(readExport(path))).rejects.toThrow(/has 43 cells, and the first has 42/);
});
