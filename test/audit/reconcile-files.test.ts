import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readUsageFile } from "../../src/audit/reconcile/statement.ts";
import { temporaryFolder } from "../support/files.ts";

function read(content, reading = {}) {
  const path = join(temporaryFolder(), "usage.csv");
  writeFileSync(path, content);
  return readUsageFile(path, { zone: "UTC", ...reading });
}

const DAYS = [
  { startMs: Date.UTC(2030, 4, 6), endMs: Date.UTC(2030, 4, 7), input: 1234, cost: 1_500_000_000_000n },
  { startMs: Date.UTC(2030, 4, 13), endMs: Date.UTC(2030, 4, 14), input: 1_000_000, cost: 1_234_250_000_000_000n },
];

test.each([
  ["plain", "date,input_tokens,cost\n2030-05-06,1234,1.5\n2030-05-13,1000000,1234.25\n"],
  ["American", '\ufeffDate,Input Tokens,Cost (USD)\r\n5/6/2030,"1,234",$1.50\r\n5/13/2030,"1,000,000","$1,234.25"\r\n'],
  [
    "German",
    "sep=;\ndate;inputTokens;cost\n06.05.2030;1.234;1,50 $\n13.05.2030;1.000.000;1.234,25 $\nSumme;1.001.234;1.235,75",
  ],
  ["French, with tabs", "date\tINPUT-TOKENS\tcost\r06/05/30\t1\u202f234\t1,5\r13/05/30\t1 000 000\t1 234,25 USD\r"],
  [
    "titled",
    'Usage, May\nCost,high\n,,\ndate,"input\ntokens",cost\n\n6 May 2030,1234,1.5\n,,\n"May 13, 2030",1000000,1234.25\nTotal,1001234,1235.75\nExported by Ann',
  ],
  ["units under the header", "date,input,cost\n,tokens,$\n2030-05-06,1234,1.5\n2030-05-13,1000000,1234.25"],
  ["ended by a total with no label", "date,input,cost\n47609,1234,1.5\n47616,1000000,1234.25\n,1001234,1235.75"],
  [
    "two exports joined",
    "date,input,cost\n2030-05-06 00:00,1234,1.5\ndate,input,cost\n2030-05-13 00:00,1000000,1234.25",
  ],
])("the same rows are read: %s", async (_, content) => {
  expect(await read(content)).toMatchObject({ per: "day", rows: DAYS });
});

test.each([
  "2030-05-06T13:08:09Z",
  "2030-05-06 15:08:09+02",
  "2030-05-06T18:38:09.000+0530",
  "Mon, 06 May 2030 13:08:09 GMT",
  "2030/5/6 9:08:09 AM",
  String(Date.UTC(2030, 4, 6, 13, 8, 9) / 1000),
  String(Date.UTC(2030, 4, 6, 13, 8, 9)),
])("%s is 13:08:09 UTC to a reader in New York", async (time) => {
  const { rows } = await read(`id;time;input\na;${time};1`, { zone: "America/New_York" });
  expect(rows[0].startMs).toBe(Date.UTC(2030, 4, 6, 13, 8, 9));
});

test("options settle what the file leaves open, and name its columns", async () => {
  const file = "Tag;Frisch;Cache;Preis\n01/02/2026;10;5;1.234";
  const columns = { time: "tag", uncached: "Frisch", cached: "Cache", cost: "Preis" };
  expect((await read(file, { columns, dates: "dmy", decimal: "point" })).rows).toMatchObject([
    { startMs: Date.UTC(2026, 1, 1), input: 15, cached: 5, cost: 1_234_000_000_000n },
  ]);
  expect((await read(file, { columns, dates: "mdy", decimal: "comma" })).rows).toMatchObject([
    { startMs: Date.UTC(2026, 0, 2), cost: 1_234_000_000_000_000n },
  ]);
  await expect(read(file, { columns: { ...columns, output: "Aus" } })).rejects.toThrow(/no column "Aus"/);
});

test("a cost in another currency is not taken for dollars", async () => {
  expect((await read("id,input,Cost (€)\na,1,2")).measures).toEqual(["input"]);
});

test.each([
  ["date,input\n01/02/2026,5", /line 2, "01\/02\/2026".*--dates dmy or --dates mdy/],
  ["date,input\n13/02/2026,5\n02/13/2026,5", /line 3, "02\/13\/2026", is no date/],
  ["date,input\n2026-02-30,5", /line 2, "2026-02-30", is no date/],
  ["date,input\n2026-02-03,5\n,6", /no time on line 3/],
  ['id,note,cost\na,"two\nlines",1\nb,,1.234', /line 4, "1.234".*--decimal point or --decimal comma/],
  ["id;input;cost\na;1;0.5\nb;1.234;0.5", /input on line 3, "1.234", is not a whole number/],
  ["id,input\na,1.23E+06", /line 2, "1.23E\+06"/],
  ["id,input\na,-5", /line 2, "-5"/],
  ["id,input\na,1,234", /3 cells on line 2/],
  ["id,cost\na,€0.50", /line 2, "€0.50", is not an amount of US dollars/],
  ["id,cost,currency\na,0.50,EUR", /line 2 is in "EUR"/],
  ["id,input,input\na,1,2", /Two columns are called "input"/],
  ["when,what\n1,2", /\["when","what"\].*--columns/],
  ['{"id":"a","input_tokens":1}\n{"id":', /Line 2 is not JSON/],
  ['[{"id":"a","size":1}]', /No field of tokens or cost/],
  ['// May\n{"input_tokens":1}', /JSON with other text before it/],
  ["\n", /is empty/],
  [Buffer.from("\ufeffid,input\na,1", "utf16le"), /CSV UTF-8/],
])("%j is refused, with the place and the remedy", async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});
